package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/audit"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
)

// prediction is the flags of a command that says what serve would do.
type prediction struct {
	connection
	output
	rules        *ruleFlags
	kyverno      *kyverno.Options
	ownNamespace string
}

func addPrediction(cmd *cobra.Command) *prediction {
	p := &prediction{connection: addConnection(cmd), output: addOutput(cmd), rules: addRuleFlags(cmd), kyverno: addKyvernoFlags(cmd)}
	cmd.Flags().StringVar(&p.ownNamespace, "reaper-namespace", ownNamespace, "gpol-reaper's own namespace, if it is installed")
	return p
}

func (p *prediction) prepare(cmd *cobra.Command) (config *rest.Config, o snapshot.Options, err error) {
	o.Namespace, o.Managers, o.Progress = p.ownNamespace, p.rules.managers(), display.Progress(cmd.ErrOrStderr())
	o.Kyverno = *p.kyverno
	o.Kyverno.OwnNamespace = p.ownNamespace
	if o.Settings, err = p.rules.settings(); err == nil {
		config, err = p.config()
	}
	return config, o, err
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List the orphans in a cluster, and what serve would do with each",
		Long: "List the orphans in a cluster, and what serve would do with each. It only reads, and needs\n" +
			"nothing installed. It exits 0 for no orphan, 1 for some, and 2 if it could not find out.",
		Example: "  gpol-reaper audit\n  gpol-reaper audit -n team-a -o json\n  gpol-reaper audit -f edited-policy.yaml",
		Args:    cobra.NoArgs,
	}
	var (
		p         = addPrediction(cmd)
		namespace = cmd.Flags().StringP("namespace", "n", "", "show only the downstreams and triggers of this namespace (default: all)")
		files     = cmd.Flags().StringArrayP("filename", "f", nil, "show what the policies in this file, folder or - would orphan")
	)
	cmd.Flags().BoolP("all-namespaces", "A", false, "show every namespace, as without -n")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", manifestExtensions...))
	p.completeNamespaces(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, options, err := p.prepare(cmd)
		if err != nil {
			return err
		}
		run := audit.Run
		if len(*files) > 0 {
			found, err := readPolicies(cmd, *files)
			if err != nil {
				return err
			}
			home, err := p.namespaceOr(*namespace)
			if err != nil {
				return err
			}
			if options.Drafts, err = audit.Drafts(found.Policies, home); err != nil {
				return err
			}
			run = audit.Preview
		}
		report, err := run(cmd.Context(), config, options, *namespace)
		options.Progress("")
		if err != nil {
			return err
		}
		switch err := p.print(cmd, report); {
		case err != nil:
			return err
		case !report.Complete:
			return errors.New("the audit is incomplete: " + report.Gap())
		case len(report.Orphans)+len(report.Escalated) > 0:
			return errFound
		}
		return nil
	}
	return cmd
}
