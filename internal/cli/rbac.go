package cli

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/rbac"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

func rbacCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rbac",
		Short: "Print the ClusterRole that the cluster's policies call for",
		Long: "Print the ClusterRole for the triggers, lookups and downstreams of the cluster's policies.\n" +
			"It is bound to nobody: hand the rules to the chart with -o values, or bind it yourself.",
		Example: "  gpol-reaper rbac -o values > rbac.yaml\n  helm upgrade gpol-reaper CHART --version VERSION -n gpol-reaper --reuse-values -f rbac.yaml",
		Args:    cobra.NoArgs,
	}
	cluster := addConnection(cmd)
	format := addChoice(cmd, "output", "o", "a ClusterRole, or the chart's values for least privilege", "yaml", "json", "values")
	files := cmd.Flags().StringArrayP("filename", "f", nil, "use the policies in this file, folder or -, and no cluster")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", manifestExtensions...))
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		needs := rbac.Needs{}
		if len(*files) > 0 {
			err = needsOfFiles(cmd, *files, needs)
		} else {
			err = needsOfCluster(cmd, cluster, needs)
		}
		if err != nil {
			return err
		}
		rules := []rbacv1.PolicyRule{}
		for _, p := range needs.Permissions() {
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{p.Group}, Resources: []string{p.Resource}, Verbs: p.Verbs})
		}
		role := map[string]any{
			"apiVersion": rbacv1.SchemeGroupVersion.String(), "kind": "ClusterRole",
			"metadata": map[string]string{"name": "gpol-reaper:policies"}, "rules": rules,
		}
		switch format.value {
		case "json":
			return display.JSON(cmd.OutOrStdout(), role)
		case "values":
			return display.YAML(cmd.OutOrStdout(), map[string]any{"rbac": map[string]any{"mode": "least-privilege", "rules": rules}})
		default:
			return display.YAML(cmd.OutOrStdout(), role)
		}
	}
	return cmd
}

func needsOfFiles(cmd *cobra.Command, paths []string, needs rbac.Needs) error {
	found, err := readPolicies(cmd, paths)
	for _, read := range found.Policies {
		p := read.Compile()
		if p.Err != nil {
			return fmt.Errorf("%s: policy %s: %w", read.File, p.Key(), p.Err)
		}
		// With no cluster to ask, a kind's resource is guessed from its name.
		needs.Add(p.Policy, kube.EmptyCatalog())
		needs.AddLookupWatches(p.Policy)
		warnOfComputed(cmd, p.Policy, "they are left out")
	}
	return err
}

func needsOfCluster(cmd *cobra.Command, cluster connection, needs rbac.Needs) error {
	config, err := cluster.config()
	if err != nil {
		return err
	}
	options := snapshot.Options{Progress: display.Progress(cmd.ErrOrStderr())}
	options.Managers = downstream.Managers()
	s, err := snapshot.Take(cmd.Context(), config, options)
	options.Progress("")
	if err != nil {
		return err
	}
	defer s.Close()
	needs.AddFinalized(s.Index.Finalized(), s.Catalog)
	for _, p := range s.Policies.Set().All {
		needs.Add(p.Policy, s.Catalog, slices.Collect(maps.Keys(s.Index.Holdings(p.Policy)))...)
		needs.AddLookupWatches(p.Policy)
		if p.Err != nil {
			warn(cmd, "policy %s does not compile, and is left out", p.Key())
		} else {
			warnOfComputed(cmd, p.Policy, "only those of its present downstreams are covered")
		}
	}
	if unseen := s.Index.Unseen(); len(unseen) > 0 {
		warn(cmd, "%s could not be searched for downstreams, so a kind that no policy names may be left out", display.Count(len(unseen), "resource", "resources"))
	}
	return nil
}

// warnOfComputed warns of whatever keeps the rules from being exact.
func warnOfComputed(cmd *cobra.Command, p *cel.Policy, kinds string) {
	if slices.Contains(p.Outputs(), cel.Output{}) {
		warn(cmd, "policy %s computes the kinds that it generates: %s", p.Key(), kinds)
	}
	if slices.ContainsFunc(p.Lookups(), func(l cel.Lookup) bool { return l.Resource.Resource == "" }) {
		warn(cmd, "policy %s computes a resource that it looks up: add get, list and watch on it yourself", p.Key())
	}
}
