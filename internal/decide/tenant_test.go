package decide_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
)

func ofKind(kind string) edit {
	return func(f *decide.Facts, _ *decide.Candidate) { f.Object.GroupKind = schema.ParseGroupKind(kind) }
}

func overrides(o annotation.Overrides) edit {
	return func(f *decide.Facts, _ *decide.Candidate) { f.Overrides = o }
}

// actions is what our cleanup, our cleanup after an approval, and Kyverno may do.
func actions(edits ...edit) string {
	with := func(last edit) decide.Action {
		return decideWith(append(edits[:len(edits):len(edits)], last)...).Action
	}
	return fmt.Sprint(with(by(decide.Cleanup)), " ", with(approved), " ", with(by(decide.Kyverno)))
}

func TestATenantsAnnotationCannotKeepAccess(t *testing.T) {
	const (
		ignored   = "delete delete delete"
		onlyHolds = "hold delete delete"
	)
	var (
		elsewhere     edit = func(f *decide.Facts, _ *decide.Candidate) { f.Object.Namespace = "other" }
		clusterScoped edit = func(f *decide.Facts, _ *decide.Candidate) { f.Object.Namespace = "" }
		itsNamespace  edit = func(f *decide.Facts, _ *decide.Candidate) {
			f.Object.Subject.Trigger = other
			f.Object.Subject.Trigger.Name = f.Object.Namespace
		}
	)
	for value, inFull := range map[annotation.Cleanup]string{annotation.Off: "keep keep keep", annotation.Confirm: "hold delete hold", annotation.Misspelt: "hold delete hold"} {
		var (
			onTrigger edit = func(_ *decide.Facts, c *decide.Candidate) { c.Trigger.Cleanup = value }
			onObject  edit = func(f *decide.Facts, _ *decide.Candidate) { f.Object.Cleanup, f.Object.CleanupByUser = value, true }
			forged    edit = func(f *decide.Facts, _ *decide.Candidate) { f.Object.Cleanup = value }
			rendered  edit = func(f *decide.Facts, c *decide.Candidate) { f.Object.Cleanup, c.RendersCleanup = value, true }
			copied    edit = func(f *decide.Facts, _ *decide.Candidate) { f.KeepRequest, f.KeepAnnotated = value, true }
			stored    edit = func(f *decide.Facts, _ *decide.Candidate) { f.KeepRequest = value }
			onPolicy  edit = func(_ *decide.Facts, c *decide.Candidate) { c.Cleanup = value }
		)
		secret, binding := ofKind("Secret"), ofKind("RoleBinding.rbac.authorization.k8s.io")
		for name, c := range map[string]struct {
			where, on edit
			// unset and deny are the results under those overrides. Under allow it always counts in full.
			unset, deny string
		}{
			"a Secret":                          {secret, onObject, onlyHolds, ignored},
			"a Secret, as Kyverno's manager":    {secret, forged, onlyHolds, ignored},
			"a Secret, copied into a record":    {secret, copied, onlyHolds, ignored},
			"a Secret's trigger":                {secret, onTrigger, onlyHolds, ignored},
			"a binding":                         {binding, onObject, onlyHolds, ignored},
			"a trigger in another namespace":    {elsewhere, onTrigger, onlyHolds, ignored},
			"a cluster-scoped object's trigger": {clusterScoped, onTrigger, onlyHolds, ignored},
			"a ConfigMap":                       {elsewhere, onObject, inFull, ignored},
			"a ConfigMap, copied into a record": {elsewhere, copied, inFull, ignored},
			"the namespace that it is in":       {itsNamespace, onTrigger, inFull, ignored},
			"a Secret, by its policy's text":    {secret, rendered, inFull, inFull},
			"a Secret, by the keep command":     {secret, stored, inFull, inFull},
			"a Secret's policy":                 {secret, onPolicy, inFull, inFull},
		} {
			for o, want := range map[annotation.Overrides]string{"": c.unset, annotation.Deny: c.deny, annotation.Allow: inFull} {
				if got := actions(c.where, c.on, overrides(o)); got != want {
					t.Errorf("value %d on %s, overrides %q: got %s, want %s", value, name, o, got, want)
				}
			}
		}
	}
}

func TestATenantsPolicyCannotKeepAccessFromKyverno(t *testing.T) {
	tenants := api.PolicyRef{Namespace: "team"}
	for name, policy := range map[string]edit{
		"a namesake that is off": second(func(_ *decide.Facts, c *decide.Candidate) { c.Policy, c.Cleanup = tenants, annotation.Off }),
		"a namesake that wants it": second(func(f *decide.Facts, c *decide.Candidate) {
			c.Policy, c.Verdict, c.Wanted.Keys = tenants, matches, []cel.Key{f.Object.Key}
		}),
		"another that wants it": func(f *decide.Facts, _ *decide.Candidate) {
			f.Sharers = []decide.Sharer{{Policy: tenants, Trigger: other, Named: true, Matched: true}}
		},
	} {
		for want, edits := range map[string][]edit{
			"keep keep delete": {ofKind("Secret"), policy},
			"keep keep keep":   {ofKind("Secret"), policy, overrides(annotation.Allow)},
		} {
			if got := actions(edits...); got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
		}
		if got := actions(policy); got != "keep keep keep" {
			t.Errorf("%s, for a ConfigMap: got %s", name, got)
		}
	}
}

func TestObserveModeRefusesKyvernoOnlyWhatWasHeldOrIsKeptForGood(t *testing.T) {
	var enforced edit = func(f *decide.Facts, _ *decide.Candidate) { f.Enforced = true }
	volume, confirm := doubts[api.ProtectedKind][0], firmHolds[api.ConfirmRequired][0]
	for name, c := range map[string]struct {
		edits []edit
		want  decide.Action
	}{
		"wanted":         {[]edit{wanted}, decide.Delete},
		"a new hold":     {[]edit{confirm}, decide.Delete},
		"an old hold":    {[]edit{confirm, enforced}, decide.Hold},
		"a volume":       {[]edit{volume}, decide.Hold},
		"that, approved": {[]edit{volume, enforced, approved}, decide.Delete},
		"kept for good":  {[]edit{keeps[api.CleanupOff][0]}, decide.Keep},
	} {
		if d := decideWith(append([]edit{observe, by(decide.Kyverno)}, c.edits...)...); d.Action != c.want {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func TestAnAnnotationThatKyvernoWroteOutlastsItsPolicy(t *testing.T) {
	for byUser, want := range map[bool]decide.Action{false: decide.Keep, true: decide.Delete} {
		d := decideWith(ofKind("Secret"), by(decide.Kyverno), func(f *decide.Facts, _ *decide.Candidate) {
			f.Candidates, f.Object.Cleanup, f.Object.CleanupByUser = nil, annotation.Off, byUser
		})
		if d.Action != want {
			t.Errorf("by a user: %t; got %+v", byUser, d)
		}
	}
}
