// Package scene sets up policies and triggers on a real cluster, and checks how they end.
package scene

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// Ref names an object.
type Ref = api.ObjectRef

// Scene is one test's corner of a cluster.
type Scene struct {
	testing.TB
	*cluster.Cluster
	// ID is the name of the policy, the key of its opt-in label, and the prefix of the namespaces.
	ID string
	// Patience bounds every wait.
	Patience time.Duration
}

// New returns a Scene.
func New(t testing.TB, c *cluster.Cluster, id string) *Scene {
	return &Scene{TB: t, Cluster: c, ID: id, Patience: 90 * time.Second}
}

// Must ends the test on an error.
func (s *Scene) Must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// On sets the opt-in label.
func (s *Scene) On() string { return s.ID + "=on" }

// Off removes the opt-in label.
func (s *Scene) Off() string { return s.ID + "-" }

// OptIn is a condition that turns false without the label.
func (s *Scene) OptIn() string {
	return fmt.Sprintf("object.metadata.?labels[?'%s'].orValue('') == 'on'", s.ID)
}

// OptInByKey is a condition that fails with "no such key" without the label.
func (s *Scene) OptInByKey() string { return fmt.Sprintf("object.metadata.labels['%s'] == 'on'", s.ID) }

// Selector is objectSelector or namespaceSelector on the opt-in label.
func (s *Scene) Selector(field string) string {
	return fmt.Sprintf("%s: {matchLabels: {%s: 'on'}}", field, s.ID)
}

// Policy creates or replaces a policy, named ID unless it has a name, and waits
// until Kyverno acts on it. It is deleted when the test ends.
func (s *Scene) Policy(p Policy) {
	s.Helper()
	if p.Name == "" {
		p.Name = s.ID
	}
	wait := func() {}
	if !s.KyvernoAtLeast("1.19") {
		wait = s.FirstPass(p)
	}
	s.Manifest(p.YAML())
	wait()
	s.Must(s.WaitPolicy(s.Context(), p.Namespace, p.Name))
}

// Manifest applies objects that are deleted when the test ends.
func (s *Scene) Manifest(text string) {
	s.Helper()
	objects, err := cluster.Objects(text)
	s.Must(err)
	s.Must(s.Apply(s.Context(), text))
	s.Cleanup(func() {
		for _, object := range objects {
			if err := s.Client.Delete(context.Background(), object); client.IgnoreNotFound(err) != nil {
				s.Errorf("deleting %s: %v", object.GetName(), err)
			}
		}
	})
}

func object(ref Ref) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(ref.GroupVersionKind())
	o.SetNamespace(ref.Namespace)
	o.SetName(ref.Name)
	return o
}

// Create makes an empty object with labels written as key=value.
func (s *Scene) Create(ref Ref, labels ...string) Ref {
	s.Helper()
	o, set := object(ref), map[string]string{}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		set[key] = value
	}
	o.SetLabels(set)
	s.Must(s.Client.Create(s.Context(), o))
	ref.UID = o.GetUID()
	return ref
}

// Namespace creates the namespace ID-suffix.
func (s *Scene) Namespace(suffix string, labels ...string) Ref {
	s.Helper()
	return s.Create(Ref{APIVersion: "v1", Kind: "Namespace", Name: s.ID + "-" + suffix}, labels...)
}

// Account creates a ServiceAccount.
func (s *Scene) Account(namespace Ref, name string, labels ...string) Ref {
	s.Helper()
	return s.Create(Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: namespace.Name, Name: name}, labels...)
}

// ConfigMap names one.
func ConfigMap(namespace, name string) Ref {
	return Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: name}
}

// DownstreamOf names what the default policy generates for a trigger.
func (s *Scene) DownstreamOf(trigger Ref) Ref {
	if trigger.Namespace == "" {
		return ConfigMap(trigger.Name, s.ID)
	}
	return ConfigMap(trigger.Namespace, s.ID+"-"+trigger.Name)
}

// Edit changes labels or annotations as kubectl does: key=value sets one, key- removes it.
func (s *Scene) Edit(ref Ref, field string, changes []string, options ...client.PatchOption) error {
	values := map[string]*string{}
	for _, change := range changes {
		if key, value, set := strings.Cut(change, "="); set {
			values[key] = &value
		} else {
			values[strings.TrimSuffix(change, "-")] = nil
		}
	}
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {field: values}})
	if err != nil {
		return err
	}
	return s.Client.Patch(s.Context(), object(ref), client.RawPatch(types.MergePatchType, patch), options...)
}

// Label is Edit on the labels, and must succeed.
func (s *Scene) Label(ref Ref, changes ...string) {
	s.Helper()
	s.Must(s.Edit(ref, "labels", changes))
}

// Annotate is Edit on the annotations, and must succeed.
func (s *Scene) Annotate(ref Ref, changes ...string) {
	s.Helper()
	s.Must(s.Edit(ref, "annotations", changes))
}

// Delete must succeed.
func (s *Scene) Delete(ref Ref) {
	s.Helper()
	s.Must(s.Client.Delete(s.Context(), object(ref)))
}

// Get returns nil for an object that does not exist.
func (s *Scene) Get(ref Ref) *unstructured.Unstructured {
	s.Helper()
	o := object(ref)
	if err := s.Client.Get(s.Context(), client.ObjectKeyFromObject(o), o); err != nil {
		s.Must(client.IgnoreNotFound(err))
		return nil
	}
	return o
}
