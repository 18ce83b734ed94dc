package telemetry

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/record"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

type placedEvents struct {
	record.EventRecorder
	events []corev1.Event
}

func (p *placedEvents) Event(on runtime.Object, _, _, message string) {
	p.events = append(p.events, corev1.Event{InvolvedObject: *on.(*corev1.ObjectReference), Message: message})
}

func TestEventsLandWhereTenantsReadThem(t *testing.T) {
	catalog, err := kube.Discover(discovery.NewDiscoveryClientForConfigOrDie(kubetest.New().Config()))
	if err != nil {
		t.Fatal(err)
	}
	namespace := api.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: "red"}
	for name, c := range map[string]struct {
		trigger    api.ObjectRef
		deleted    bool
		policyIn   string
		into, want []string
	}{
		"a Namespace":         {trigger: namespace, into: []string{"red"}, want: []string{"Namespace red", "GeneratingPolicy "}},
		"a deleted Namespace": {trigger: namespace, deleted: true, into: []string{""}, want: []string{"Namespace ", "GeneratingPolicy "}},
		"into another":        {trigger: namespace, into: []string{"blue", "red"}, want: []string{"Namespace red", "GeneratingPolicy ", "ConfigMap blue"}},
		"into many":           {trigger: namespace, into: []string{"blue", "green"}, want: []string{"Namespace red", "GeneratingPolicy "}},
		"a tenant's policy": {
			trigger: api.ObjectRef{APIVersion: "v1", Kind: "Secret", Namespace: "red", Name: "s"}, policyIn: "red", into: []string{"red"},
			want: []string{"Secret red", "NamespacedGeneratingPolicy red"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			const secret = "Secret green/source wants it"
			before := &api.Cleanup{Spec: api.CleanupSpec{Trigger: c.trigger, Policy: api.PolicyRef{Namespace: c.policyIn, Name: "p"}}}
			if before.Namespace, before.Name = "operators", "p-1"; c.deleted {
				before.Spec.Reason = api.TriggerDeleted
			}
			after := before.DeepCopy()
			for _, into := range c.into {
				after.Status.Downstreams = append(after.Status.Downstreams, api.DownstreamStatus{
					ObjectRef: api.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: into, Name: "of-" + into},
					Outcome:   api.OutcomeHeld, Reason: api.PossibleSharer, Message: secret,
				})
			}
			for _, announce := range []func(*Announcer){
				func(a *Announcer) { a.Change(before, after) },
				func(a *Announcer) {
					a.Refusal(after, api.GateReview{Object: after.Status.Downstreams[0].ObjectRef, Reason: api.PossibleSharer, Message: secret})
				},
			} {
				recorder := &placedEvents{}
				announce(&Announcer{Log: slog.New(slog.DiscardHandler), Metrics: NewMetrics(prometheus.NewRegistry()), Events: recorder, Catalog: catalog})
				var places []string
				for _, e := range recorder.events {
					in := e.InvolvedObject.Namespace
					places = append(places, e.InvolvedObject.Kind+" "+in)
					if want := map[bool]string{true: secret, false: "PossibleSharer"}[in == ""]; !strings.Contains(e.Message, want) {
						t.Errorf("in %q, %q lacks %q", in, e.Message, want)
					}
					for _, other := range []string{"red", "blue", "green", "operators"} {
						if in != "" && in != other && strings.Contains(e.Message, other) {
							t.Errorf("%s is told of %s: %s", in, other, e.Message)
						}
					}
				}
				// A refusal is about one object, so it can always tell that object's namespace.
				if refusal := strings.Contains(recorder.events[0].Message, "gate"); !refusal && !slices.Equal(places, c.want) {
					t.Errorf("Events on %q, want %q", places, c.want)
				}
			}
		})
	}
}
