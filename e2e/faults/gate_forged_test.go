package faults

import (
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func (r *rig) forgeAtTheGate(operation admissionv1.Operation, object *unstructured.Unstructured) *admissionv1.AdmissionRequest {
	return &admissionv1.AdmissionRequest{
		UID: "forged", Operation: operation, Namespace: object.GetNamespace(), Name: object.GetName(),
		Kind:     metav1.GroupVersionKind{Version: "v1", Kind: "ConfigMap"},
		Resource: metav1.GroupVersionResource{Version: "v1", Resource: "configmaps"},
		UserInfo: authenticationv1.UserInfo{Username: cluster.BackgroundUser},
		Object:   runtime.RawExtension{Object: object}, OldObject: runtime.RawExtension{Object: object},
	}
}

// forgedAtTheGate claims that Kyverno is deleting a wanted object and a held one. Believed, the second would lift the hold.
func forgedAtTheGate(r *rig) {
	const reviews, readsEach = 200, 6
	r.Policy(r.configMaps(r.ID))
	triggers := r.triggers(2)
	wanted, held := triggers[0], triggers[1]
	r.optOut(held)
	r.held[held.Name] = true
	r.Must(r.Drain(r.Context()))
	p := r.start()
	r.Record(held, api.Held, api.MissingKey)
	r.Gated(r.DownstreamOf(wanted))
	r.until("the Events and the report of the hold are written", func() bool {
		return p.count(func(request proxy.Request) bool { return request.Is("create", "events") }) >= 2 &&
			p.count(func(request proxy.Request) bool {
				return request.Resource == "policyreports" && request.Namespace == r.namespace.Name && request.Verb != "get"
			}) > 0
	})
	writes := func(request proxy.Request) bool {
		return !slices.Contains([]string{"get", "list", "watch"}, request.Verb) && request.Resource != "leases" && request.Resource != "selfsubjectaccessreviews"
	}
	reads := func(request proxy.Request) bool { return request.Verb == "get" && request.Resource != "leases" }
	objects := []*unstructured.Unstructured{r.Get(r.DownstreamOf(wanted)), r.Get(r.DownstreamOf(held)), r.Get(r.DownstreamOf(held))}
	objects[2].SetName("invented")
	// Those that belong to the hold come first.
	r.until("the writes have stopped", func() bool {
		before := p.count(writes)
		p.sweepTwice()
		return p.count(writes) == before
	})
	record := r.Record(held, api.Held, api.MissingKey)
	wrote, read := p.count(writes), p.count(reads)
	for i := range reviews {
		_, err := p.post("/gate", r.forgeAtTheGate([]admissionv1.Operation{admissionv1.Delete, admissionv1.Create}[i%2], objects[i%3]))
		r.Must(err)
	}
	if n := p.count(reads) - read; n > reviews*readsEach {
		r.Errorf("%d reviews cost %d reads", reviews, n)
	}
	// Longer than the gate waits for a watch to bear a review out.
	for range 4 {
		p.sweepTwice()
	}
	if cleanups := r.cleanups(); p.count(writes) != wrote || len(cleanups) != 1 || cleanups[0].ResourceVersion != record.ResourceVersion {
		r.Errorf("forged reviews caused %d writes, and left the records %+v", p.count(writes)-wrote, cleanups)
	}
}
