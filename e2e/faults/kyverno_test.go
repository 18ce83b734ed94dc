package faults

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// kyvernoDown expects gpol-reaper to take its request back, and to do the work itself.
func kyvernoDown(r *rig) {
	r.Policy(r.configMaps(r.ID))
	triggers := r.triggers(3)
	during, returning, afterwards := triggers[0], triggers[1], triggers[2]
	r.start("--update-request-timeout=1s")
	r.Must(r.StopKyverno(r.Context()))
	r.Cleanup(func() { r.Must(r.StartKyverno(context.Background())) })

	r.optOut(during, returning)
	if requests := r.Record(during, api.Done, "").Status.UpdateRequests; len(requests) != 1 || requests[0].State != "TimedOut" {
		r.Errorf("want one UpdateRequest that timed out, got %+v", requests)
	}
	r.Record(returning, api.Done, "")
	// Kyverno never hears of this update, so only a repair can bring the downstream back.
	r.Label(returning, r.On())
	r.Must(r.StartKyverno(r.Context()))
	r.optOut(afterwards)
}

// kyvernoUninstalled removes Kyverno with its CRDs, and so with every policy.
func kyvernoUninstalled(r *rig) {
	// Applied this way, the policies are not deleted at the end, when their kind is gone.
	r.Must(r.Apply(r.Context(), r.configMaps(r.ID).YAML()+"---\n"+r.tenantConfigMaps(r.ID+"-tenant").YAML()))
	r.Must(r.WaitPolicy(r.Context(), "", r.ID))
	r.Must(r.WaitPolicy(r.Context(), r.namespace.Name, r.ID+"-tenant"))
	triggers, p := r.triggers(3), r.start()
	r.leader()

	r.uninstalled = true
	r.Must(r.RemoveKyverno(r.Context()))
	crds := r.Dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	r.until("Kyverno's CRDs are gone", func() bool {
		list, err := crds.List(r.Context(), metav1.ListOptions{})
		r.Must(err)
		gone := true
		for _, crd := range list.Items {
			if strings.HasSuffix(crd.GetName(), ".kyverno.io") {
				gone = false
				r.Must(client.IgnoreNotFound(crds.Delete(r.Context(), crd.GetName(), metav1.DeleteOptions{})))
			}
		}
		return gone
	})

	// With no policy, not even a trigger that opts out loses its downstreams.
	r.Label(triggers[0], r.Off())
	r.Eventually(func() string {
		for _, o := range r.outputs {
			if n := p.metric(fmt.Sprintf(`gpol_reaper_orphans{action="keep",policy=%q}`, o.policy)); int(n) != len(triggers)+1 {
				return fmt.Sprintf("%v downstreams of %s are reported as kept orphans, want %d: %s", n, o.policy, len(triggers)+1, p.get(p.DashboardURL+"/api/v1/orphans"))
			}
		}
		return ""
	})
	p.sweepTwice()
	r.Label(triggers[0], r.On())
}
