package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/keep"
)

func keepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keep KIND/NAME",
		Short: "Keep one generated object for good",
		Long: "Keep one generated object for good, whatever becomes of its trigger. The request is stored as a\n" +
			"Cleanup, where Kyverno cannot revert it. The object then no longer waits for an approval.",
		Example:           "  gpol-reaper keep pvc/data -n team-a\n  gpol-reaper keep pvc/data -n team-a --undo",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var (
		cluster   = addConnection(cmd)
		request   keep.Request
		namespace = cmd.Flags().StringP("namespace", "n", "", "the object's namespace (default: the context's)")
	)
	cmd.Flags().StringVar(&request.ReaperNamespace, "reaper-namespace", ownNamespace, "gpol-reaper's own namespace")
	cmd.Flags().BoolVar(&request.Undo, "undo", false, "take the request back; if the object is an orphan, it is then cleaned up")
	cluster.completeNamespaces(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if request.Kind, request.Name, err = kindAndName(cmd, args); err != nil {
			return err
		}
		config, err := cluster.config()
		if err != nil {
			return err
		}
		if request.Namespace, err = cluster.namespaceOr(*namespace); err != nil {
			return err
		}
		done, err := keep.Run(cmd.Context(), config, request)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), display.Line(done))
		}
		return err
	}
	return cmd
}
