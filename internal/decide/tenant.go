package decide

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// This file says how far a tenant, who may be the one whose access is being revoked, can keep an object.

// GrantsAccess reports whether an object of a kind is access in itself.
func GrantsAccess(kind schema.GroupKind) bool {
	return kind == schema.GroupKind{Kind: "Secret"} || kind.Group == rbacv1.GroupName
}

// KeepsAccess reports whether keeping an object for another trigger's sake could keep the access of the one that left.
func KeepsAccess(kind schema.GroupKind) bool {
	return GrantsAccess(kind) || kind == schema.GroupKind{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}
}

// requests returns the values of gpol-reaper.io/cleanup that count in full, and those that only hold our own deletion.
func (f *Facts) requests() (full, unapproved []request) {
	add := func(r request, byTenant, atStake bool) {
		switch {
		case r.value == annotation.Unset, byTenant && f.Overrides == annotation.Deny:
		case byTenant && atStake && f.Overrides != annotation.Allow:
			unapproved = append(unapproved, r)
		default:
			full = append(full, r)
		}
	}
	o, access := f.Object, GrantsAccess(f.Object.GroupKind)
	add(request{value: f.KeepRequest, on: byRecord}, f.KeepAnnotated, access)
	// A field manager's name can be made up, so the policy's text, while there is one, must bear out that Kyverno wrote the annotation.
	add(request{value: o.Cleanup, on: byObject}, o.CleanupByUser || (len(f.Candidates) > 0 && !f.anyPolicy(func(c Candidate) bool { return c.RendersCleanup })), access)
	home := api.ObjectRef{APIVersion: o.Subject.Trigger.WithVersion("v1").GroupVersion().String(), Kind: o.Subject.Trigger.Kind,
		Namespace: o.Subject.Trigger.Namespace, Name: o.Subject.Trigger.Name}.Home()
	add(request{value: f.TriggerCleanup, on: byTrigger}, true, access || home == "" || home != o.Namespace)
	for _, c := range append(slices.Clip(f.Candidates), f.Adopter) {
		add(request{value: c.Trigger.Cleanup, on: byTrigger}, true, access || home == "" || home != o.Namespace)
		add(request{c.Cleanup, "policy " + c.Policy.String(), &c.Policy}, false, false)
	}
	return full, unapproved
}

func unapprovedOverride(f *Facts, _ Decision) (Decision, bool) {
	if f.By == Drift && f.PassesOn && f.OwedUnder != nil {
		// The object is only there because the gate refused Kyverno, which such an annotation does not bind.
		return Decision{}, false
	}
	if _, unapproved := f.requests(); len(unapproved) > 0 {
		return hold(api.UnapprovedOverride, "%s has the annotation %s, which a tenant can set, and access is at stake", unapproved[0].on, annotation.Key), true
	}
	return Decision{}, false
}

// withoutTenantPolicies leaves out the namespaced policies where Kyverno or a replacement takes away access that a cluster policy gave.
// Otherwise a tenant could stop that with a policy of the same name, or with one that wants the object.
func (f Facts) withoutTenantPolicies() Facts {
	if (!f.forKyverno() && f.By != Drift) || !GrantsAccess(f.Object.GroupKind) || f.Overrides == annotation.Allow || !f.anyPolicy(func(c Candidate) bool { return c.Policy.Namespace == "" }) {
		return f
	}
	f.Candidates = slices.DeleteFunc(slices.Clone(f.Candidates), func(c Candidate) bool { return c.Policy.Namespace != "" })
	f.Sharers = slices.DeleteFunc(slices.Clone(f.Sharers), func(c Sharer) bool { return c.Policy.Namespace != "" })
	f.UnknownSharers = slices.DeleteFunc(slices.Clone(f.UnknownSharers), func(s UnknownSharer) bool { return s.Policy != nil && s.Policy.Namespace != "" })
	return f
}
