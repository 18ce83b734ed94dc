package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	p := addReading(cmd)
	p.output = addOutput(cmd)
	return p
}

// addReading is for a command that has only one form of output.
func addReading(cmd *cobra.Command) *prediction {
	p := &prediction{connection: addConnection(cmd), rules: addRuleFlags(cmd), kyverno: addKyvernoFlags(cmd)}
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

// drafts reads the files of -f, if there are any.
func (p *prediction) drafts(cmd *cobra.Command, files []string, namespace string) ([]*unstructured.Unstructured, error) {
	if len(files) == 0 {
		return nil, nil
	}
	found, err := readPolicies(cmd, files)
	if err != nil {
		return nil, err
	}
	home, err := p.namespaceOr(namespace)
	if err != nil {
		return nil, err
	}
	return audit.Drafts(found.Policies, home)
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Say whether everyone has what the policies give them, and nothing else",
		Long: "List the orphans in a cluster, with what serve would do about each, and what is drifted, missing, unadopted\n" +
			"or left over. It only reads, and needs nothing installed. It exits 1 if it finds what --fail-on\n" +
			"names, 2 if it could not find out, and otherwise 0.",
		Example: "  gpol-reaper audit\n  gpol-reaper audit -n team-a -o json\n  gpol-reaper audit -f policies/ --whole-set --fail-on=orphans,unadopted",
		Args:    cobra.NoArgs,
	}
	var (
		allowed   = append(slices.Clone(audit.FailOn), audit.FailOnAll)
		p         = addPrediction(cmd)
		namespace = cmd.Flags().StringP("namespace", "n", "", "show only the downstreams and triggers of this namespace (default: all)")
		files     = cmd.Flags().StringArrayP("filename", "f", nil, "show what the policies in this file, folder or - would orphan, change and generate")
		wholeSet  = cmd.Flags().Bool("whole-set", false, "the files of -f are all the policies: show what deleting the others would strand")
		failOn    = cmd.Flags().StringSlice("fail-on", audit.FailOn[:1], "the findings that give exit code 1: "+strings.Join(allowed, ", "))
	)
	cmd.Flags().BoolP("all-namespaces", "A", false, "show every namespace, as without -n")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", manifestExtensions...))
	p.completeNamespaces(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for i, what := range *failOn {
			if (*failOn)[i] = strings.TrimSpace(what); !slices.Contains(allowed, (*failOn)[i]) {
				return fmt.Errorf("--fail-on takes any of %s, not %q", strings.Join(allowed, ", "), what)
			}
		}
		if slices.Contains(*failOn, audit.FailOnAll) {
			*failOn = audit.FailOn
		}
		if *wholeSet && len(*files) == 0 {
			return errors.New("--whole-set needs the policies in -f")
		}
		config, options, err := p.prepare(cmd)
		if err != nil {
			return err
		}
		run := audit.Run
		if len(*files) > 0 {
			if options.Drafts, err = p.drafts(cmd, *files, *namespace); err != nil {
				return err
			}
			run, options.OnlyDrafts = audit.Preview, *wholeSet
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
		case slices.ContainsFunc(*failOn, func(what string) bool { return report.Count(what) > 0 }):
			return errFound
		case report.Doubt(*failOn) != "":
			return errors.New("the audit is incomplete: " + report.Doubt(*failOn))
		}
		return nil
	}
	return cmd
}
