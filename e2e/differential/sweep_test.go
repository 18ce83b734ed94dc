package differential_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/audit"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

func jsonOf(t *testing.T, object *unstructured.Unstructured) string {
	data, err := object.MarshalJSON()
	must(t, err)
	return string(data)
}

// sweep checks that the healthy cluster has no orphan, and that the sweep saw all of it.
func (b *bench) sweep(all []*sample, generated map[string][]string) {
	b.inheritLabels()
	options := snapshot.Options{Namespace: cluster.Namespace}
	options.Managers = downstream.Managers()
	report, err := audit.Run(b.Context(), b.Config, options, "")
	must(b.T, err)
	total := 0
	for _, objects := range generated {
		total += len(objects)
	}
	if !report.Complete || report.Downstreams != total {
		b.Errorf("the sweep saw %d downstreams of %d, and could not list %v", report.Downstreams, total, report.Unseen)
	}
	for _, f := range report.Orphans {
		b.Errorf("the sweep found an orphan: %+v", f)
	}
	for _, f := range slices.Concat(report.Missing, report.Unadopted, report.Leftovers) {
		b.Errorf("the sweep found something missing, unadopted or left over: %+v", f)
	}
	for _, f := range report.Undecided {
		s := all[slices.IndexFunc(all, func(s *sample) bool { return s.id == f.Policy.Name })]
		if s.verdict.Result == cel.Match && s.wanted.Incomplete == "" {
			b.Errorf("%s: the sweep cannot decide what we could: %+v", s.file, f)
		}
	}
	b.Logf("the sweep: %d downstreams, %d orphans, %d undecided", report.Downstreams, len(report.Orphans), len(report.Undecided))
}

// inheritLabels does the work of the two endpoints controllers, which this cluster lacks.
func (b *bench) inheritLabels() {
	services, err := b.Kube.CoreV1().Services("").List(b.Context(), metav1.ListOptions{LabelSelector: downstream.PolicyLabel})
	must(b.T, err)
	if len(services.Items) == 0 {
		b.Error("Kyverno generated no Service")
	}
	controller := client.WithFieldOwner(b.Client, "kube-controller-manager")
	for _, service := range services.Items {
		endpoints := build(b.T, "v1", "Endpoints", service.Namespace, service.Name, "")
		endpoints.SetLabels(service.Labels)
		must(b.T, controller.Create(b.Context(), endpoints))
		must(b.T, controller.Create(b.Context(), &discoveryv1.EndpointSlice{
			AddressType: discoveryv1.AddressTypeIPv4,
			ObjectMeta: metav1.ObjectMeta{
				GenerateName: service.Name + "-", Namespace: service.Namespace, Labels: service.Labels,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(&service, corev1.SchemeGroupVersion.WithKind("Service"))},
			},
		}))
	}
}
