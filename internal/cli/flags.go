package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// choice is a flag with a fixed set of values. The first is the default.
type choice struct {
	value   string
	allowed []string
}

func addChoice(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *choice {
	c := &choice{allowed[0], allowed}
	cmd.Flags().VarP(c, name, shorthand, usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return c
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// ruleFlags change the decision, so every command that predicts it takes the same ones as serve.
type ruleFlags struct {
	holdKinds, extraManagers []string
	delay                    time.Duration
	overrides, drift         *choice
}

func addRuleFlags(cmd *cobra.Command) *ruleFlags {
	r := &ruleFlags{}
	cmd.Flags().StringSliceVar(&r.holdKinds, "hold-kinds", judge.DefaultHoldKinds(), "kinds that are only deleted on approval, as Kind or Kind.group")
	cmd.Flags().StringSliceVar(&r.extraManagers, "field-managers", nil,
		"more names under which Kyverno appears in managedFields, besides "+strings.Join(downstream.Managers(), ", "))
	cmd.Flags().DurationVar(&r.delay, "delay", 0, "how long to wait before deleting an orphan, unless its policy has the annotation gpol-reaper.io/delay")
	r.overrides = addChoice(cmd, "overrides", "", "whether the annotation gpol-reaper.io/cleanup on a trigger or a downstream keeps the object, unless the policy has "+
		"gpol-reaper.io/overrides (default: yes, but for Secrets, RBAC kinds and objects in other namespaces Kyverno may still delete it, and so may an approval)", string(annotation.Allow), string(annotation.Deny))
	r.overrides.value = ""
	cmd.Flags().Lookup("overrides").DefValue = ""
	r.drift = addChoice(cmd, "drift", "", "what happens to a downstream that differs from what its policy renders, unless the policy has the annotation "+annotation.DriftKey,
		string(annotation.DriftRepair), string(annotation.DriftReport), string(annotation.DriftOff))
	return r
}

func (r *ruleFlags) managers() []string { return append(downstream.Managers(), r.extraManagers...) }

func (r *ruleFlags) settings() (judge.Settings, error) {
	settings := judge.Settings{Delay: r.delay, Overrides: annotation.Overrides(r.overrides.value), Drift: annotation.Drift(r.drift.value)}
	if r.delay < 0 {
		return settings, fmt.Errorf("--delay must be at least 0s, not %s", r.delay)
	}
	var err error
	settings.HoldKinds, err = parseKinds("--hold-kinds", r.holdKinds)
	return settings, err
}

func parseKinds(flag string, names []string) (kinds []schema.GroupKind, _ error) {
	for _, name := range names {
		// A plural or a short name would silently match nothing.
		kind := schema.ParseGroupKind(strings.TrimSpace(name))
		if kind.Kind == "" || !unicode.IsUpper(rune(kind.Kind[0])) || strings.ContainsAny(kind.String(), "/ ") {
			return nil, fmt.Errorf("%s takes kinds, such as PersistentVolumeClaim or Certificate.cert-manager.io, not %q", flag, name)
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}
