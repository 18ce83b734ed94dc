package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
)

// checked is a flag whose value is parsed as it is set.
type checked struct {
	kind, value string
	parse       func(string) error
}

func (c *checked) String() string { return c.value }
func (c *checked) Type() string   { return c.kind }

func (c *checked) Set(value string) error {
	c.value = value
	return c.parse(value)
}

// addKyvernoFlags adds the flags that say where Kyverno is, and that take the place of what is read there.
func addKyvernoFlags(cmd *cobra.Command) *kyverno.Options {
	o := &kyverno.Options{Namespace: kyverno.DefaultNamespace}
	f := cmd.Flags()
	f.Var(&checked{"string", o.Namespace, func(value string) error {
		if o.Namespace = value; len(validation.IsDNS1123Label(value)) > 0 {
			return errors.New("use the name of a namespace")
		}
		return nil
	}}, "kyverno-namespace", "Kyverno's namespace")

	override := func(name, kind, usage string, parse func(string) error) {
		f.Var(&checked{kind: kind, parse: parse}, name, usage+" (default: read from the cluster)")
	}
	toggle := func(name, usage string, target *kyverno.Toggle) {
		override(name, "on|off", usage, func(value string) error {
			if *target = kyverno.Toggle(value); *target != kyverno.On && *target != kyverno.Off {
				return errors.New("use one of on, off")
			}
			return nil
		})
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions([]string{"on", "off"}, cobra.ShellCompDirectiveNoFileComp)))
	}
	override(kyverno.VersionFlag, "string", "Kyverno's version", func(value string) error {
		if o.Version = kyverno.ParseVersion(value); o.Version == nil {
			return errors.New("use a release of Kyverno, not of its chart, such as 1.19.1")
		}
		return nil
	})
	override(kyverno.AccountFlag, "string", "the account of Kyverno's background controller, in --kyverno-namespace", func(value string) error {
		if o.Account = value; len(validation.IsDNS1123Subdomain(value)) > 0 {
			return errors.New("use the bare name of a ServiceAccount in --kyverno-namespace")
		}
		return nil
	})
	toggle(kyverno.ExceptionsFlag, "whether Kyverno honours PolicyExceptions", &o.Exceptions)
	override(kyverno.ExceptionNamespaceFlag, "string", "the namespace whose PolicyExceptions Kyverno honours, or *", func(value string) error {
		if o.ExceptionNamespace = value; value != kyverno.AnyNamespace && len(validation.IsDNS1123Label(value)) > 0 {
			return errors.New("use the name of one namespace, or * for all")
		}
		return nil
	})
	override(kyverno.ResourceFiltersFlag, "string", "Kyverno's resourceFilters", func(value string) error {
		// Kyverno skips a bad entry in silence. Someone who types one should hear of it.
		o.ResourceFilters = kyverno.ParseFilters(value)
		if n := len(o.ResourceFilters); n != strings.Count(value, "[") || n != strings.Count(value, "]") || (n == 0 && value != "") {
			return errors.New("use entries such as [*/*,kube-system,*][Node,*,*], or nothing for none")
		}
		return nil
	})
	toggle(kyverno.LabelProtectionFlag, "whether Kyverno protects its generate labels", &o.LabelProtection)
	toggle(kyverno.ProtectManagedFlag, "whether Kyverno protects managed resources", &o.ProtectManagedResources)
	return o
}
