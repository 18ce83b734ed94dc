package faults

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// roleFromLabel gives each trigger a RoleBinding of its own name, to the role in its label.
func (r *rig) roleFromLabel() scene.Policy {
	return scene.Policy{
		Resource: "serviceaccounts", Conditions: []string{r.OptIn()}, Constraints: "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + r.namespace.Name + "}}",
		Generate: "generator.Apply(object.metadata.namespace, [" + scene.Binding("object.metadata.name", "'ada'", "object.metadata.labels.role") + "])",
	}
}

// admin creates a trigger for that policy, and returns when the gate guards its binding.
func (r *rig) admin(name string) (trigger, binding scene.Ref) {
	r.Helper()
	trigger = r.Account(r.namespace, name, r.On(), "role=admin")
	binding = r.Generated(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: r.namespace.Name, Name: name})
	r.Gated(binding)
	return trigger, binding
}

func (r *rig) waitGrantsView(binding scene.Ref) {
	r.Helper()
	r.until("the binding grants view", func() bool {
		o := r.Get(binding)
		if o == nil {
			return false
		}
		role, _, _ := unstructured.NestedString(o.Object, "roleRef", "name")
		return role == "view"
	})
}

// oldContentsComeFirst holds our request for the new binding, so that Kyverno tries to put the old one back before it.
func oldContentsComeFirst(r *rig) {
	r.Policy(r.roleFromLabel())
	p := r.start()
	trigger, binding := r.admin("t")
	wait, release := p.hold(func(request proxy.Request) bool {
		return request.Is("create", "updaterequests") && r.Get(binding) == nil
	})
	r.Label(trigger, "role=view")
	wait()
	r.until("the refusal is on record", func() bool {
		return slices.ContainsFunc(r.Records(), func(c api.Cleanup) bool {
			return strings.Contains(fmt.Sprint(c.Steps()), "refused to let Kyverno create")
		})
	})
	if r.Get(binding) != nil {
		r.Error("the old binding is back")
	}
	release()
	r.waitGrantsView(binding)
	r.Record(trigger, api.Done, api.Replaced)
}

// crashWhileReplacing kills gpol-reaper after each write of a replacement. Where the binding is gone by then, the next leader has drift off.
func crashWhileReplacing(r *rig) {
	r.Policy(r.roleFromLabel())
	crashes := []struct{ verb, resource, says, drift string }{
		{"update", "cleanups/status", `"tried":true`, "repair"},
		// The gate dies too, so Kyverno puts the old one back.
		{"delete", "rolebindings", "", "repair"},
		{"create", "updaterequests", "", "off"},
	}
	p := r.start()
	for i, crash := range crashes {
		trigger, binding := r.admin(fmt.Sprint("t", i))
		wait := p.after(step{1, func(request proxy.Request) bool {
			return request.Is(crash.verb, crash.resource) && request.Code < http.StatusBadRequest && bytes.Contains(request.Body, []byte(crash.says)) &&
				(crash.verb != "update" || bytes.Contains(request.Body, []byte(trigger.UID))) && (crash.drift != "off" || r.Get(binding) == nil)
		}}, p.crash)
		r.Label(trigger, "role=view")
		wait()
		r.Must(r.Edit(scene.Ref{APIVersion: "policies.kyverno.io/v1", Kind: "GeneratingPolicy", Name: r.ID}, "annotations", []string{"gpol-reaper.io/drift=" + crash.drift}))
		p.restart()
		r.waitGrantsView(binding)
	}
}
