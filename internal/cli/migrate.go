package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/migrate"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/takeover"
)

const exitsOfActs = "It exits 0 if nothing is left to do, 1 if it skipped an object or failed on one, and 2 on an error."

func backfillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backfill --policy POLICY [KIND/NAME...]",
		Short: "Have Kyverno generate the objects that a policy wants and that do not exist",
		Long: "Have Kyverno generate the objects that a policy wants and that do not exist. It needs no running server.\n" +
			"If you name objects, it generates only those, and the other missing objects of their triggers.\n" + exitsOfActs,
		Example: "  gpol-reaper backfill --policy default-deny --dry-run",
	}
	a := addAct(cmd, "the policy whose objects are missing", false)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		return a.run(cmd, "Generate", func(ctx context.Context, s *snapshot.Snapshot) (*migrate.Plan, error) {
			named, err := a.objects(cmd, s, names)
			if err != nil {
				return nil, err
			}
			return migrate.Backfill(ctx, s, a.scope, named...)
		})
	}
	return cmd
}

func adoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt --policy POLICY [KIND/NAME...]",
		Short: "Hand a policy the existing objects that it wants, such as those of a ClusterPolicy",
		Long: "Hand a policy the objects that it wants and that another policy generated. They get new labels and keep\n" +
			"their UID. Kyverno then updates their contents if the policy is synchronized.\n" +
			"The other policy must be deleted, or be the ClusterPolicy that --from names.\n" +
			"An object that no policy generated is adopted only if you name it.\n" +
			"It is safe to interrupt, and to run again.\n" + exitsOfActs,
		Example: "  gpol-reaper adopt --dry-run -f team-defaults.yaml --from add-defaults\n  gpol-reaper adopt --policy team-defaults --from add-defaults\n" +
			"  gpol-reaper adopt --policy team-defaults networkpolicy/default-deny -n team-a",
	}
	var (
		a    = addAct(cmd, "the policy that is to have the objects", true)
		from = cmd.Flags().String("from", "", "the ClusterPolicy, or Policy as namespace/name, that has the objects now: "+
			"its generate rules are changed to leave them alone, and it is not deleted")
		files   = cmd.Flags().StringArrayP("filename", "f", nil, "with --dry-run, take the policy from this file, folder or -, before it is applied")
		replace = cmd.Flags().Bool("replace", false, "delete each object and have Kyverno generate it, if Kyverno refuses new labels; never a kind in --hold-kinds")
	)
	cobra.CheckErr(cmd.MarkFlagFilename("filename", manifestExtensions...))
	a.addBackup(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if err := cmp.Or(checkFrom(*from), a.useDrafts(cmd, *files)); err != nil {
			return err
		}
		if *from != "" && (len(names) > 0 || (a.scope.Namespace != "" && a.scope.Namespace != api.ParsePolicyRef(*from).Namespace)) {
			return errors.New("--from changes the old policy for all of its objects, so leave out -n and the names of objects")
		}
		verb := "Adopt"
		if *replace {
			verb = "Delete and generate"
		}
		return a.run(cmd, verb, func(ctx context.Context, s *snapshot.Snapshot) (*migrate.Plan, error) {
			named, err := a.objects(cmd, s, names)
			if err != nil {
				return nil, err
			}
			return migrate.Adopt(ctx, s, migrate.Adoption{Scope: a.scope, Named: named, From: *from, Replace: *replace, Backup: a.backup, KyvernoUser: s.Kyverno().BackgroundUser})
		})
	}
	return cmd
}

func checkFrom(name string) error {
	if name != "" && !isPolicyName(name) {
		return fmt.Errorf("--from takes the name of a ClusterPolicy, or NAMESPACE/NAME for a Policy, not %q", name)
	}
	return nil
}

// useDrafts reads the files of -f. If they have one policy, --policy may be left out.
func (a *act) useDrafts(cmd *cobra.Command, files []string) (err error) {
	if len(files) == 0 {
		return nil
	} else if !a.dryRun {
		return errors.New("-f needs --dry-run: to adopt, apply the policy and name it in --policy")
	}
	if a.drafts, err = a.prediction.drafts(cmd, files, cmp.Or(api.ParsePolicyRef(a.scope.Policy).Namespace, a.scope.Namespace)); err != nil {
		return err
	}
	names := takeover.Names(a.drafts)
	if a.scope.Policy == "" && len(names) == 1 {
		a.scope.Policy = names[0]
	}
	if !slices.Contains(names, a.scope.Policy) {
		return fmt.Errorf("--policy must name one of the policies in -f: %s", strings.Join(names, ", "))
	}
	return nil
}

func pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune --policy POLICY [KIND/NAME...]",
		Short: "Delete what a deleted policy left, and no policy wants",
		Long: "Delete what a deleted ClusterPolicy, Policy or GeneratingPolicy left, except what some policy wants.\n" +
			"If you name objects, it deletes only those.\n" +
			"Each object is checked again right before it is deleted, and afterwards in case it comes back.\n" + exitsOfActs,
		Example: "  gpol-reaper prune --policy old-defaults --backup old-defaults.yaml",
	}
	a := addAct(cmd, "the deleted policy", true)
	kinds := cmd.Flags().StringSlice("kinds", nil, "kinds in --hold-kinds to delete too, as Kind or Kind.group")
	a.addBackup(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		protected, err := parseKinds("--kinds", *kinds)
		if err != nil {
			return err
		}
		return a.run(cmd, "Delete", func(ctx context.Context, s *snapshot.Snapshot) (*migrate.Plan, error) {
			named, err := a.objects(cmd, s, names)
			if err != nil {
				return nil, err
			}
			return migrate.Prune(ctx, s, migrate.Pruning{Scope: a.scope, Named: named, Kinds: protected, Backup: a.backup})
		})
	}
	return cmd
}

func repairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair --policy POLICY",
		Short: "Have Kyverno update the objects that differ from what their policy renders",
		Long: "Have Kyverno update the downstreams that differ from what a policy renders, whatever the settings for drift say.\n" +
			"If a field is immutable, the object is deleted and generated again, unless that needs an approval.\nIt needs no running server.\n" + exitsOfActs,
		Example: "  gpol-reaper diff --policy team-access\n  gpol-reaper repair --policy team-access --dry-run",
		Args:    cobra.NoArgs,
	}
	a := addAct(cmd, "the policy whose downstreams have drifted", true)
	a.compares = true
	cobra.CheckErr(cmd.Flags().MarkHidden("drift"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.run(cmd, "Repair", func(ctx context.Context, s *snapshot.Snapshot) (*migrate.Plan, error) {
			return migrate.Repair(ctx, s, a.scope)
		})
	}
	return cmd
}
