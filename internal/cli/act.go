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
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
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

func (a *act) run(cmd *cobra.Command, verb string, plan planner) error {
	if parts := strings.Split(a.scope.Policy, "/"); len(parts) > 2 || slices.ContainsFunc(parts, func(part string) bool { return len(validation.IsDNS1123Subdomain(part)) > 0 }) {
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
		if agreed.Planned() == 0 {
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
		if !a.dryRun && p.Planned() > 0 {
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
	options.CompareAll = a.compares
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
	if err := a.print(cmd, p); err != nil || p.Remaining() == 0 {
		return err
	}
	return errFound
}

// ask goes to standard error, so that the output stays fit for a pipe.
func ask(cmd *cobra.Command, verb string, p *migrate.Plan) error {
	var page display.Page
	p.Write(&page)
	page.Linef("%s %s? [y/N]", verb, display.Count(p.Planned(), "object", "objects"))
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
