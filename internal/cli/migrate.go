package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/explain"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/migrate"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
)

const exitsOfActs = "It exits 0 if nothing is left to do, 1 if it skipped an object or failed on one, and 2 on an error."

func backfillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backfill --policy POLICY",
		Short:   "Have Kyverno generate what a policy's triggers lack",
		Long:    "Have Kyverno generate what a policy's triggers want and lack. It needs no running server.\n" + exitsOfActs,
		Example: "  gpol-reaper backfill --policy default-deny --dry-run",
		Args:    cobra.NoArgs,
	}
	a := addAct(cmd, "the policy whose objects are missing", false)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.run(cmd, "Generate", func(ctx context.Context, s *snapshot.Snapshot) (*migrate.Plan, error) {
			return migrate.Backfill(ctx, s, a.scope)
		})
	}
	return cmd
}

func adoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt --policy POLICY [KIND/NAME...]",
		Short: "Hand a policy the objects that it wants, and that a deleted policy generated",
		Long: "Hand a policy the objects that it wants, and that a deleted ClusterPolicy, Policy or GeneratingPolicy\n" +
			"generated. They are relabelled in place, and Kyverno renders them if the policy is synchronized.\n" +
			"An object that no policy generated is adopted only if it is named.\n" +
			"It is safe to interrupt, and to run again.\n" + exitsOfActs,
		Example: "  gpol-reaper adopt --policy team-defaults\n  gpol-reaper adopt --policy team-defaults networkpolicy/default-deny -n team-a",
	}
	a := addAct(cmd, "the policy that is to have the objects", true)
	replace := cmd.Flags().Bool("replace", false, "delete each object and have it generated, where Kyverno refuses new labels; never a protected kind")
	a.addBackup(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		verb := "Adopt"
		if *replace {
			verb = "Delete and generate"
		}
		return a.run(cmd, verb, func(ctx context.Context, s *snapshot.Snapshot) (*migrate.Plan, error) {
			adoption := migrate.Adoption{Scope: a.scope, Replace: *replace, Backup: a.backup, KyvernoUser: s.Kyverno().BackgroundUser}
			for _, name := range names {
				kind, object, found := strings.Cut(name, "/")
				if !found || object == "" {
					return nil, fmt.Errorf("adopt takes objects as KIND/NAME, with their namespace in -n, not %q", name)
				}
				home, err := a.namespaceOr(a.scope.Namespace)
				if err != nil {
					return nil, err
				}
				key, err := explain.Resolve(s, kind, home, object)
				if err != nil {
					return nil, err
				}
				adoption.Named = append(adoption.Named, key)
			}
			return migrate.Adopt(ctx, s, adoption)
		})
	}
	return cmd
}

func pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune --policy POLICY",
		Short: "Delete what a deleted policy left, and no policy wants",
		Long: "Delete what a deleted ClusterPolicy, Policy or GeneratingPolicy left, except what some policy wants.\n" +
			"Each object is confirmed by a live read, and read back after it is deleted.\n" + exitsOfActs,
		Example: "  gpol-reaper prune --policy old-defaults --backup old-defaults.yaml",
		Args:    cobra.NoArgs,
	}
	a := addAct(cmd, "the deleted policy", true)
	kinds := cmd.Flags().StringSlice("kinds", nil, "protected kinds to delete too, as Kind or Kind.group")
	a.addBackup(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		named, err := parseKinds("--kinds", *kinds)
		if err != nil {
			return err
		}
		return a.run(cmd, "Delete", func(ctx context.Context, s *snapshot.Snapshot) (*migrate.Plan, error) {
			return migrate.Prune(ctx, s, migrate.Pruning{Scope: a.scope, Kinds: named, Backup: a.backup})
		})
	}
	return cmd
}

func repairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair --policy POLICY",
		Short: "Have Kyverno bring drifted downstreams in line with their policy",
		Long: "Have Kyverno update the downstreams that differ from what a policy renders, whatever the settings for drift say.\n" +
			"One that no update can mend is deleted and generated again, unless it is held. It needs no running server.\n" + exitsOfActs,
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
