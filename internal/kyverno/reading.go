package kyverno

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// AnyNamespace is how Kyverno spells that PolicyExceptions are not confined.
const AnyNamespace = "*"

// The flags of gpol-reaper that set the Overrides.
const (
	VersionFlag            = "kyverno-version"
	AccountFlag            = "kyverno-service-account"
	ExceptionsFlag         = "kyverno-exceptions"
	ExceptionNamespaceFlag = "kyverno-exception-namespace"
	ResourceFiltersFlag    = "kyverno-resource-filters"
	LabelProtectionFlag    = "kyverno-label-protection"
	ProtectManagedFlag     = "kyverno-protect-managed-resources"
)

// Overrides take the place of what the cluster shows. A zero field overrides nothing.
type Overrides struct {
	Version                                              *version.Version
	Exceptions, LabelProtection, ProtectManagedResources Toggle
	// ExceptionNamespace may be AnyNamespace.
	ExceptionNamespace string
	ResourceFilters    ResourceFilters
	// Account is the bare name of the background controller's ServiceAccount.
	Account string
}

// Reading is the settings, and where each came from.
type Reading struct {
	Settings
	Report report.Kyverno
}

func (o Options) read(seen observed) *Reading {
	generating, admitting := o.controller(seen.controllers, background), o.controller(seen.controllers, admission)
	release, configName := generating.version, generating.configMap
	if admitting.version.known {
		release = older(release, admitting.version)
	}
	if admitting.configMap.known {
		configName = agreed(admitting.configMap, configName, "Kyverno's controllers name different ConfigMaps")
	}
	if len(seen.controllers.items) == 0 {
		configName = known(defaultConfigMap, "")
	}
	c := unknown[config](configName.source)
	if configName.known {
		c = named(seen.configs, configName.value, "ConfigMap "+o.Namespace+"/"+configName.value)
	}
	protection := named(seen.protection, webhookConfiguration, "ValidatingWebhookConfiguration "+webhookConfiguration)

	r := &Reading{}
	r.Version = settle(r, "version", VersionFlag, release, o.Version, o.Version != nil, (*version.Version).String)
	account := settleText(r, "serviceAccount", AccountFlag, generating.account, o.Account)
	r.BackgroundUser, r.BackgroundUserGuessed = serviceaccount.MakeUsername(o.Namespace, cmp.Or(account, defaultAccount)), account == ""
	r.Exceptions.Enabled = settleText(r, "policyExceptions", ExceptionsFlag, generating.exceptions, o.Exceptions)
	if namespace := settleText(r, "exceptionNamespace", ExceptionNamespaceFlag, generating.exceptionNamespace, o.ExceptionNamespace); namespace != AnyNamespace {
		r.Exceptions.Namespace = namespace
	}
	r.ResourceFilters = settle(r, "resourceFilters", ResourceFiltersFlag, fact[ResourceFilters]{c.value.filters, c.known, c.source},
		o.ResourceFilters, o.ResourceFilters != nil, func(f ResourceFilters) string { return strconv.Itoa(len(f)) })
	r.LabelProtection = settleText(r, "labelProtection", LabelProtectionFlag, protection, o.LabelProtection)
	r.ProtectManagedResources = settleText(r, "protectManagedResources", ProtectManagedFlag, admitting.protect, o.ProtectManagedResources)
	r.WebhookNamespaceSelector, r.WebhookObjectSelector = c.value.selectors.Namespace, c.value.selectors.Object
	r.WebhookMatchConditions, r.Excluded = c.value.matchConditions, c.value.excluded
	r.Report.Warnings = o.warnings(r.Settings, generating.account)
	return r
}

// controller is what holds for all the Deployments of a component.
func (o Options) controller(all listing[controller], of component) controller {
	if all.err != nil {
		return unknownController(of, unreadable("the Deployments in namespace "+o.Namespace, all.err))
	}
	c := unknownController(of, fmt.Sprintf("namespace %s (--kyverno-namespace) has no Deployment labelled %s=%s", o.Namespace, componentLabel, of.label))
	found := false
	for _, name := range slices.Sorted(maps.Keys(all.items)) {
		switch next := all.items[name]; {
		case next.component != of:
		case found:
			c = c.and(next, "the Deployments of Kyverno's "+of.label+" disagree")
		default:
			c, found = next, true
		}
	}
	return c
}

func named[V any](all listing[V], name, description string) fact[V] {
	switch value, found := all.items[name]; {
	case all.err != nil:
		return unknown[V](unreadable(description, all.err))
	case !found:
		return unknown[V]("there is no " + description)
	default:
		return known(value, description)
	}
}

func unreadable(what string, err error) string {
	if apierrors.IsForbidden(err) {
		return "listing " + what + " is forbidden"
	}
	return fmt.Sprintf("%s could not be listed: %v", what, err)
}

// settle returns a setting's value, which is zero if it is not known, and adds it to the report.
func settle[T any](r *Reading, name, flag string, found fact[T], override T, overridden bool, show func(T) string) T {
	if overridden {
		found = known(override, "--"+flag)
	}
	row := report.Setting{Name: name, Value: report.Unknown, Source: found.source, Flag: "--" + flag}
	if found.known {
		row.Value, row.Known = show(found.value), true
	}
	r.Report.Settings = append(r.Report.Settings, row)
	return found.value
}

func settleText[T ~string](r *Reading, name, flag string, found fact[T], override T) T {
	return settle(r, name, flag, found, override, override != "", func(value T) string { return string(value) })
}
