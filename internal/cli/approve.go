package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/approve"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

type approval struct {
	connection
	namespace, policy, shown string
	dryRun                   bool
}

func approveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve NAME... | --policy POLICY",
		Short: "Let gpol-reaper delete or repair the objects that wait for an approval",
		Long: "Let gpol-reaper delete or repair the objects that wait for an approval. That covers only the objects that\n" +
			"wait now, and each is checked again right before it is deleted.\n" +
			"One that has drifted is updated, or is deleted and generated again: the output says which.",
		Example: "  kubectl get cleanups -n gpol-reaper\n  gpol-reaper approve --policy team-storage --dry-run",
	}
	a := &approval{connection: addConnection(cmd)}
	cmd.Flags().StringVarP(&a.namespace, "namespace", "n", ownNamespace, "gpol-reaper's own namespace")
	cmd.Flags().StringVar(&a.policy, "policy", "", "approve all that is held under this policy, as name or namespace/name")
	cmd.Flags().StringVar(&a.shown, "shown", "", "approve only if the objects are still those that the dashboard or --dry-run showed with this digest")
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "only print what would be approved")
	cmd.ValidArgsFunction = a.complete(func(c *api.Cleanup) string { return c.Name })
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("policy", a.complete(func(c *api.Cleanup) string { return c.Spec.Policy.String() })))
	cmd.RunE = a.run
	return cmd
}

func (a *approval) run(cmd *cobra.Command, names []string) error {
	if (len(names) == 0) == (a.policy == "") {
		return errors.New("approve takes either the names of Cleanups or --policy; see `gpol-reaper approve --help`")
	}
	config, err := a.config()
	if err != nil {
		return err
	}
	client, err := records.NewClient(config, a.namespace)
	if err != nil {
		return err
	}
	var cleanups []*api.Cleanup
	if a.policy != "" {
		cleanups, err = approve.OfPolicy(cmd.Context(), client, a.policy)
	} else {
		cleanups, err = approve.Named(cmd.Context(), client, names)
	}
	if err != nil {
		return err
	}
	var held, all []api.DownstreamStatus
	for _, c := range cleanups {
		held = append(held, c.Releasable()...)
	}
	if a.shown != "" && a.shown != api.Digest(held) {
		return fmt.Errorf("nothing was approved: what is held is no longer what you were shown, and is now %s; look again with --dry-run", api.CountKinds(held))
	}
	var errs []error
	for _, c := range cleanups {
		verb, released := "Would approve", c.Releasable()
		if !a.dryRun {
			verb = "Approved"
			if released, err = approve.Release(cmd.Context(), client, c); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		all = append(all, released...)
		var page display.Page
		page.Linef("%s %s:", verb, c.Name)
		for _, d := range released {
			if effect := approve.Effect(c, d); effect != "" {
				page.Linef("  %s (%s) has drifted: %s", d.ObjectRef, d.Reason, effect)
			} else {
				page.Linef("  %s (%s)", d.ObjectRef, d.Reason)
			}
		}
		errs = append(errs, page.Flush(cmd.OutOrStdout()))
	}
	return errors.Join(append(errs, a.sumUp(cmd, cleanups, all))...)
}

func (a *approval) sumUp(cmd *cobra.Command, cleanups []*api.Cleanup, released []api.DownstreamStatus) error {
	var page display.Page
	if len(released) > 0 {
		page.Gap()
		page.Linef("In all: %s.", api.CountKinds(released))
	}
	if a.dryRun {
		for _, caution := range remedies.Cautions(cleanups) {
			page.Linef("%s: %s", caution.Reason, caution.Text)
		}
		page.Linef("To approve exactly these, add --shown %s.", api.Digest(released))
	}
	return page.Flush(cmd.OutOrStdout())
}

func (a *approval) complete(word func(*api.Cleanup) string) cobra.CompletionFunc {
	return a.completion(func(ctx context.Context, config *rest.Config) (words []string, _ error) {
		client, err := records.NewClient(config, a.namespace)
		if err != nil {
			return nil, err
		}
		all, err := client.List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for i := range all.Items {
			if c := &all.Items[i]; len(c.Releasable()) > 0 {
				words = append(words, word(c))
			}
		}
		return words, nil
	})
}
