package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/explain"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/migrate"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
)

// act is the flags and the course of a command that changes objects once: plan, show, ask, run.
type act struct {
	*prediction
	scope                migrate.Scope
	dryRun, yes, deletes bool
	// compares is set if contents count whatever the settings for drift say.
	compares bool
	backup   string
	// drafts take the place of the cluster's policies, in a dry run.
	drafts []*unstructured.Unstructured
}

type planner func(context.Context, *snapshot.Snapshot) (*migrate.Plan, error)

func addAct(cmd *cobra.Command, policy string, asks bool) *act {
	a := &act{prediction: addPrediction(cmd), yes: !asks, deletes: asks}
	cmd.Flags().StringVar(&a.scope.Policy, "policy", "", policy+", as name or namespace/name")
	cmd.Flags().StringVarP(&a.scope.Namespace, "namespace", "n", "", "only the objects and triggers of this namespace (default: all)")
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "only print what would be done")
	if asks {
		cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask")
	}
	cobra.CheckErr(cmd.Flags().MarkHidden("delay"))
	a.completeNamespaces(cmd)
	return a
}

func (a *act) addBackup(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.backup, "backup", "", "first write the objects to this new file, for kubectl apply; it may hold Secrets")
}

// objects resolves arguments of the form KIND/NAME.
func (a *act) objects(cmd *cobra.Command, s *snapshot.Snapshot, names []string) (keys []cel.Key, _ error) {
	for _, name := range names {
		kind, object, found := strings.Cut(name, "/")
		if !found || object == "" {
			return nil, fmt.Errorf("%s takes objects as KIND/NAME, with their namespace in -n, not %q", cmd.Name(), name)
		}
		home, err := a.namespaceOr(a.scope.Namespace)
		if err != nil {
			return nil, err
		}
		key, err := explain.Resolve(s, kind, home, object)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func isPolicyName(text string) bool {
	parts := strings.Split(text, "/")
	return len(parts) <= 2 && !slices.ContainsFunc(parts, func(part string) bool { return len(validation.IsDNS1123Subdomain(part)) > 0 })
}

func (a *act) run(cmd *cobra.Command, verb string, plan planner) error {
	if !isPolicyName(a.scope.Policy) {
		return fmt.Errorf("%s needs --policy NAME, or --policy NAMESPACE/NAME for a namespaced one", cmd.Name())
	}
	if _, err := os.Lstat(a.backup); err == nil {
		return fmt.Errorf("--backup takes a file that does not exist yet, and %s does", a.backup)
	}
	var agreed *migrate.Plan
	if !a.yes && !a.dryRun {
		if err := a.with(cmd, plan, func(p *migrate.Plan) error { agreed = p; return nil }); err != nil {
			return err
		}
		if !agreed.Acts() {
			return a.finish(cmd, agreed)
		}
		if err := ask(cmd, verb, agreed); err != nil {
			return err
		}
	}
	// Read anew after the question: by then another policy may want an object.
	return a.with(cmd, plan, func(p *migrate.Plan) error {
		if agreed != nil {
			p.Restrict(agreed)
		}
		// With -f, the policy must be applied first.
		if p.DryRun = a.dryRun && len(a.drafts) == 0; !a.dryRun && p.Acts() {
			if err := p.Run(cmd.Context()); err != nil {
				return errors.Join(a.print(cmd, p), err)
			}
		}
		return a.finish(cmd, p)
	})
}

// with reads the cluster, and hands over a plan for as long as that reading lasts.
func (a *act) with(cmd *cobra.Command, plan planner, use func(*migrate.Plan) error) error {
	config, options, err := a.prepare(cmd)
	if err != nil {
		return err
	}
	a.scope.KyvernoNamespace, options.Deletes = options.Kyverno.Namespace, a.deletes
	options.CompareAll, options.Drafts = a.compares, a.drafts
	s, err := snapshot.Take(cmd.Context(), config, options)
	if options.Progress(""); err != nil {
		return err
	}
	defer s.Close()
	p, err := plan(cmd.Context(), s)
	switch {
	case err != nil:
		return err
	case len(p.Items) == 0 && a.scope.Namespace != "" && s.Index.Namespace(a.scope.Namespace) == nil:
		return fmt.Errorf("namespace %q does not exist", a.scope.Namespace)
	}
	return use(p)
}

func (a *act) finish(cmd *cobra.Command, p *migrate.Plan) error {
	if err := a.print(cmd, p); err != nil || p.Complete() {
		return err
	}
	return errFound
}

// ask goes to standard error, so that the output stays fit for a pipe.
func ask(cmd *cobra.Command, verb string, p *migrate.Plan) error {
	var page display.Page
	p.Write(&page)
	question := verb + " " + display.Count(p.Planned(), "object", "objects")
	if p.From != nil && p.From.Planned() {
		question += ", and change " + p.From.Policy.String()
	}
	page.Linef("%s? [y/N]", question)
	if err := page.Flush(cmd.ErrOrStderr()); err != nil {
		return err
	}
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-cmd.Context().Done():
		return cmd.Context().Err()
	case answer := <-answered:
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was changed: answer y, or pass --yes")
		}
		return nil
	}
}
