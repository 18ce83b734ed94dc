package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/explain"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "explain KIND/NAME",
		Short:             "Say why an object matches a policy or not, why it is kept or deleted, or why it is gone",
		Example:           "  gpol-reaper explain namespace/team-a\n  gpol-reaper explain rolebinding/deployer -n team-a",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	p := addPrediction(cmd)
	namespace := cmd.Flags().StringP("namespace", "n", "", "the object's namespace (default: the context's)")
	policy := cmd.Flags().String("policy", "", "show only this policy, as name or namespace/name, and show it in full")
	p.completeNamespaces(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind, name, err := kindAndName(cmd, args)
		if err != nil {
			return err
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
		key, err := explain.Resolve(s, kind, home, name)
		if err != nil {
			return err
		}
		explanation, err := explain.Object(cmd.Context(), s, key, *policy)
		if err != nil {
			return err
		}
		options.Progress("")
		return p.print(cmd, explanation)
	}
	return cmd
}

func kindAndName(cmd *cobra.Command, args []string) (kind, name string, _ error) {
	// kubectl also takes KIND NAME.
	words := strings.Split(strings.Join(args, "/"), "/")
	if len(words) != 2 || slices.Contains(words, "") {
		return "", "", fmt.Errorf("%s takes one KIND/NAME, such as configmap/settings, and the object's namespace in -n", cmd.Name())
	}
	return words[0], words[1], nil
}
