package server

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// testdata/75b6e0d has the Cleanups which that release stored beside Kyverno v1.19.1, and the objects that they are about.
// Do not edit them. Under each policy the trigger has lost its match, and the gate has refused Kyverno the deletion:
//
//	by-command     a ConfigMap, kept with `gpol-reaper keep`
//	by-annotation  a Secret that was annotated with "off"
//	to-confirm     a Secret that was annotated with "confirm"
//	volume         a PersistentVolumeClaim
//	owed           a ConfigMap that a second trigger wants; the policy lists only CREATE, and the first trigger was updated three more times

func stored(t *testing.T, file string) (objects []*kubetest.Object) {
	data, err := os.ReadFile("testdata/75b6e0d/" + file)
	if err != nil {
		t.Fatal(err)
	}
	for document := range strings.SplitSeq(string(data), "\n---\n") {
		o := &kubetest.Object{}
		if err := yaml.Unmarshal([]byte(document), o); err != nil {
			t.Fatal(err)
		}
		if !o.IsList() {
			objects = append(objects, o)
		} else if err := o.EachListItem(func(item runtime.Object) error {
			objects = append(objects, item.(*unstructured.Unstructured))
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	return objects
}

// upgrade starts the server on that cluster, a minute after the old one has stopped.
func (r *rig) upgrade() {
	r.options.Namespace, r.options.HoldKinds, r.options.MaxAge = "gpol-reaper", []schema.GroupKind{{Kind: claim}}, 5*time.Minute
	cleanups := stored(r.T, "cleanups.yaml")
	time.Sleep(time.Until(cleanups[0].GetCreationTimestamp().Add(time.Minute)))
	for _, o := range append(stored(r.T, "objects.yaml"), cleanups...) {
		r.cluster.Restore(o)
	}
	r.kyverno(func(string, bool) {})
	r.start()
	pass(5 * time.Second)
}

func (r *rig) recordsOf(policy string) []*api.Cleanup {
	return slices.DeleteFunc(r.server.records.All(), func(c *api.Cleanup) bool { return c.Spec.Policy.Name != policy })
}

func TestTheCleanupsOf75b6e0dOpenWhole(t *testing.T) {
	t.Parallel()
	all := stored(t, "cleanups.yaml")
	if len(all) != 11 {
		t.Errorf("there are %d", len(all))
	}
	for _, o := range all {
		var opened api.Cleanup
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &opened); err != nil {
			t.Fatal(err)
		}
		written, err := runtime.DefaultUnstructuredConverter.ToUnstructured(opened.DeepCopy())
		if diff := cmp.Diff(o.Object, written); diff != "" || err != nil {
			t.Errorf("%s: %v (-stored +written):\n%s", o.GetName(), err, diff)
		}
	}
}

func TestTheKeepsAndHoldsOf75b6e0dStillCount(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"enforce", "observe"} {
		t.Run(mode, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.options.Observe = mode == "observe"
				r.upgrade()
				for range 2 {
					for key, resource := range map[string]string{
						"by-command-a/by-command": configMaps, "by-annotation-a/by-annotation": "secrets", "to-confirm-a/to-confirm": "secrets",
						"volume-a/data": "persistentvolumeclaims", "owed-ns/shared": configMaps,
					} {
						o := r.cluster.Get(resource, key)
						if o == nil || o.GetDeletionTimestamp() != nil {
							r.Fatalf("%s was deleted", key)
						}
						r.wantResult(admissionv1.Delete, o, controllertest.Refused)
					}
					// The history expires.
					pass(r.options.MaxAge + sweepEvery)
				}
				r.wantRecords("Witnessed Kept CleanupOff", "Witnessed Kept CleanupOff", "Witnessed Kept ConfirmRequired",
					"Witnessed Held ConfirmRequired", "Witnessed Held ProtectedKind", "Requested Withdrawn WantedByOther")
				// The annotation is on no object any more, and was never on the request.
				for _, c := range r.recordsOf("to-confirm") {
					if !c.Finished() && !strings.HasSuffix(c.Status.Message, "it was annotated with gpol-reaper.io/cleanup=confirm") {
						r.Errorf("the hold says %q", c.Status.Message)
					}
				}
			})
		})
	}
}

func TestTheOwedDeletionOf75b6e0dMovesIntoOneRecordAndIsMade(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.upgrade()
		shared := r.cluster.Get(configMaps, "owed-ns/shared")
		o := downstream.Parse(shared.GroupVersionKind(), shared, nil)
		standing := records.OwedName(o.Subject, o.Key)
		if all := r.recordsOf("owed"); len(all) != 4+1 || r.server.records.Get(standing) == nil {
			r.Fatalf("the records are %+v", all)
		}
		pass(r.options.MaxAge)
		if all := r.recordsOf("owed"); len(all) != 1 || all[0].Name != standing {
			r.Fatalf("once the history has expired, the records are %+v", all)
		}
		// Without that record, the orphan would now be held with NoUpdateRule.
		r.cluster.Delete(accounts, "owed-ns/second")
		pass(10 * time.Second)
		if all := r.recordsOf("owed"); r.cluster.Get(configMaps, "owed-ns/shared") != nil || len(all) != 1 || all[0].Status.Phase != api.Done {
			r.Errorf("once the sharer has left, the records are %+v", all)
		}
	})
}
