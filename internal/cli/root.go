// Package cli is the command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/version"
	"github.com/gpol-reaper/gpol-reaper/manifests"
)

// The exit codes.
const (
	exitOK    = 0
	exitFound = 1
	exitError = 2
)

// pluginFile is the file that `kubectl gpol-reaper` runs.
const pluginFile = "kubectl-gpol_reaper"

// errFound ends a command that did its job and found something. It has already said what.
var errFound = errors.New("found")

// Run runs one command line, and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "gpol-reaper",
		Short: "Removes what Kyverno's GeneratingPolicies leave behind",
		Long: "Removes what Kyverno's GeneratingPolicies leave behind, and keeps what they generate as they render it.\n\n" +
			"A trigger is the object that a policy matches, and a downstream is an object that it generates.\n" +
			"An orphan is a downstream that no trigger wants any more. A Cleanup is gpol-reaper's record of one change.\n" +
			"Start with audit, which only reads.",
		SilenceErrors: true, SilenceUsage: true, Version: version.String(),
	}
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(serveCommand(), auditCommand(), diffCommand(), explainCommand(), checkCommand(), approveCommand(), keepCommand(), backfillCommand(), adoptCommand(), pruneCommand(), repairCommand(),
		historyCommand(), rbacCommand(), uninstallCommand(),
		printCommand("crds", "Print the CustomResourceDefinitions as YAML", manifests.CRDs()),
		printCommand("version", "Print the version", "gpol-reaper "+version.String()+"\n"))
	if filepath.Base(os.Args[0]) == pluginFile {
		nameAsPlugin(root)
	}

	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return exitOK
	case errors.Is(err, errFound):
		return exitFound
	case errors.Is(err, context.Canceled):
		_, _ = fmt.Fprintln(stderr, "gpol-reaper: interrupted")
		return exitError
	default:
		_, _ = fmt.Fprintln(stderr, "gpol-reaper:", display.Line(err.Error()))
		return exitError
	}
}

// nameAsPlugin makes the help show commands as a user of the plugin types them.
func nameAsPlugin(root *cobra.Command) {
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl gpol-reaper"}
	// Its scripts would complete gpol-reaper, and not the plugin.
	root.CompletionOptions.DisableDefaultCmd = true
	commands := strings.NewReplacer("  gpol-reaper ", "  kubectl gpol-reaper ", "| gpol-reaper ", "| kubectl gpol-reaper ")
	for _, cmd := range root.Commands() {
		cmd.Example = commands.Replace(cmd.Example)
	}
}

func printCommand(name, short, text string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		_, err := io.WriteString(cmd.OutOrStdout(), text)
		return err
	}}
}
