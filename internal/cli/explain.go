package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/explain"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "explain KIND/NAME",
		Short:             "Show each policy's verdict on a trigger or a downstream, condition by condition",
		Example:           "  gpol-reaper explain namespace/team-a\n  gpol-reaper explain rolebinding/deployer -n team-a",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	p := addPrediction(cmd)
	namespace := cmd.Flags().StringP("namespace", "n", "", "the object's namespace (default: the context's)")
	p.completeNamespaces(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// kubectl also takes KIND NAME.
		words := strings.Split(strings.Join(args, "/"), "/")
		if len(words) != 2 || slices.Contains(words, "") {
			return errors.New("explain takes one KIND/NAME, such as namespace/team-a, and the object's namespace in -n")
		}
		config, options, err := p.prepare(cmd)
		if err != nil {
			return err
		}
		home, err := p.namespaceOr(*namespace)
		if err != nil {
			return err
		}
		defer options.Progress("")
		s, err := snapshot.Take(cmd.Context(), config, options)
		if err != nil {
			return err
		}
		defer s.Close()
		key, err := explain.Resolve(s, words[0], home, words[1])
		if err != nil {
			return err
		}
		explanation, err := explain.Object(cmd.Context(), s, key)
		if err != nil {
			return err
		}
		options.Progress("")
		return p.print(cmd, explanation)
	}
	return cmd
}
