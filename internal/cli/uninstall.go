package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/uninstall"
)

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the finalizers, UpdateRequests, reports and webhook that a stopped gpol-reaper left",
		Long: "Remove the finalizers, UpdateRequests, PolicyReports and webhook configuration that a\n" +
			"stopped gpol-reaper left. It deletes no downstream, and works when Kyverno is gone.\n" +
			"It first names the objects that wait for an approval, and that Kyverno will delete once nothing refuses it.",
		Args: cobra.NoArgs,
	}
	var o uninstall.Options
	cluster := addConnection(cmd)
	cmd.Flags().StringVarP(&o.Namespace, "namespace", "n", ownNamespace, "gpol-reaper's own namespace")
	cmd.Flags().StringVar(&o.KyvernoNamespace, "kyverno-namespace", "kyverno", "Kyverno's namespace")
	cmd.Flags().DurationVar(&o.Wait, "wait", time.Minute, "time that a running gpol-reaper has to stop")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "only name the held objects that Kyverno would then delete; gpol-reaper may still run")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := cluster.config()
		if err != nil {
			return err
		}
		o.Say = func(format string, args ...any) {
			var page display.Page
			page.Linef(format, args...)
			_ = page.Flush(cmd.OutOrStdout())
		}
		if err := uninstall.Run(cmd.Context(), config, o); err != nil {
			return err
		}
		if !o.DryRun {
			o.Say("Done.")
		}
		return nil
	}
	return cmd
}
