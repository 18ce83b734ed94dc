package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/diff"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
)

// maxDoubts is how many of the objects that could not be compared are named.
const maxDoubts = 20

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show how generated objects differ from what their policies render",
		Long: "Show how downstreams differ from what their policies render, as kubectl diff prints it. Whatever comes\n" +
			"from a Secret is masked. It only reads, and needs nothing installed. It exits 0 if nothing\n" +
			"differs, 1 if something does, and 2 on an error or if something could not be compared.",
		Example: "  gpol-reaper diff --policy team-access\n  gpol-reaper diff -f edited-policy.yaml -n team-a",
		Args:    cobra.NoArgs,
	}
	var (
		p     = addReading(cmd)
		files = cmd.Flags().StringArrayP("filename", "f", nil, "compare with the policies in this file, folder or -, and also show what they would create, change by adoption, or leave behind")
		from  = addFrom(cmd)
		scope diff.Scope
	)
	cmd.Flags().StringVar(&scope.Policy, "policy", "", "only this policy, as name or namespace/name")
	cmd.Flags().StringVarP(&scope.Namespace, "namespace", "n", "", "only the downstreams and triggers of this namespace (default: all)")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", manifestExtensions...))
	for _, withoutEffect := range []string{"delay", "drift", "hold-kinds", "overrides"} {
		cobra.CheckErr(cmd.Flags().MarkHidden(withoutEffect))
	}
	p.completeNamespaces(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := from.check(*files); err != nil {
			return err
		}
		scope.From = *from.name
		config, options, err := p.prepare(cmd)
		if err != nil {
			return err
		}
		if options.Drafts, err = p.drafts(cmd, *files, scope.Namespace); err != nil {
			return err
		}
		result, err := diff.Run(cmd.Context(), config, options, scope)
		if options.Progress(""); err != nil {
			return err
		}
		if _, err := io.WriteString(cmd.OutOrStdout(), strings.Join(result.Diffs, "")); err != nil {
			return err
		}
		if result.Plan != nil {
			// Standard output stays a diff.
			var page display.Page
			result.Plan.WriteSummary(&page)
			_ = page.Flush(cmd.ErrOrStderr())
		}
		for _, doubt := range result.Doubts[:min(len(result.Doubts), maxDoubts)] {
			warn(cmd, "%s", doubt)
		}
		switch {
		case len(result.Doubts) > 0:
			return fmt.Errorf("the diff is incomplete: %s could not be compared", display.Count(len(result.Doubts), "thing", "things"))
		case len(result.Diffs) > 0:
			return errFound
		}
		return nil
	}
	return cmd
}
