package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/approve"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
)

type approval struct {
	connection
	namespace, policy string
	dryRun            bool
}

func approveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve NAME... | --policy POLICY",
		Short: "Release the objects that Cleanups hold",
		Long: "Release the objects that Cleanups hold. An approval covers only the objects that are\n" +
			"held now, and each is still confirmed by a live read before it is deleted.",
		Example: "  kubectl get cleanups -n gpol-reaper\n  gpol-reaper approve --policy team-storage --dry-run",
	}
	a := &approval{connection: addConnection(cmd)}
	cmd.Flags().StringVarP(&a.namespace, "namespace", "n", ownNamespace, "gpol-reaper's own namespace")
	cmd.Flags().StringVar(&a.policy, "policy", "", "approve all that is held under this policy, as name or namespace/name")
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
	var errs []error
	for _, c := range cleanups {
		verb, released := "Would approve", approve.Held(c)
		if !a.dryRun {
			verb = "Approved"
			if released, err = approve.Release(cmd.Context(), client, c); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		var page display.Page
		page.Linef("%s %s:", verb, c.Name)
		for _, d := range released {
			page.Linef("  %s (%s)", d.ObjectRef, d.Reason)
		}
		errs = append(errs, page.Flush(cmd.OutOrStdout()))
	}
	return errors.Join(errs...)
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
			if c := &all.Items[i]; len(approve.Held(c)) > 0 {
				words = append(words, word(c))
			}
		}
		return words, nil
	})
}
