package faults

import (
	"bytes"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// crashWhileReplacing kills gpol-reaper after each write of a replacement. Where the binding is gone by then, the next leader has drift off.
func crashWhileReplacing(r *rig) {
	r.Policy(scene.Policy{
		Resource: "serviceaccounts", Conditions: []string{r.OptIn()}, Constraints: "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + r.namespace.Name + "}}",
		Generate: "generator.Apply(object.metadata.namespace, [" + scene.Binding("object.metadata.name", "'ada'", "object.metadata.labels.role") + "])",
	})
	crashes := []struct{ verb, resource, says, drift string }{
		{"update", "cleanups/status", `"tried":true`, "repair"},
		// The gate dies too, so Kyverno puts the old one back.
		{"delete", "rolebindings", "", "repair"},
		{"create", "updaterequests", "", "off"},
	}
	p := r.start()
	for i, crash := range crashes {
		trigger := r.Account(r.namespace, fmt.Sprint("t", i), r.On(), "role=admin")
		binding := r.Generated(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: r.namespace.Name, Name: trigger.Name})
		r.gated(binding)
		wait := p.after(step{1, func(request proxy.Request) bool {
			return request.Is(crash.verb, crash.resource) && request.Code < http.StatusBadRequest && bytes.Contains(request.Body, []byte(crash.says)) &&
				(crash.verb != "update" || bytes.Contains(request.Body, []byte(trigger.UID))) && (crash.drift != "off" || r.Get(binding) == nil)
		}}, p.crash)
		r.Label(trigger, "role=view")
		wait()
		r.Must(r.Edit(scene.Ref{APIVersion: "policies.kyverno.io/v1", Kind: "GeneratingPolicy", Name: r.ID}, "annotations", []string{"gpol-reaper.io/drift=" + crash.drift}))
		p.restart()
		r.until("the binding grants view", func() bool {
			o := r.Get(binding)
			if o == nil {
				return false
			}
			role, _, _ := unstructured.NestedString(o.Object, "roleRef", "name")
			return role == "view"
		})
	}
}
