package faults

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

var ours = metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=gpol-reaper"}

// expectRest waits until everything is as it should be, and still is when
// Kyverno has caught up and two sweeps have passed.
func (r *rig) expectRest() {
	r.Helper()
	r.Eventually(func() string {
		if complaint := r.unrest(); complaint != "" {
			return complaint
		}
		if !r.uninstalled {
			r.Must(r.Drain(r.Context()))
		}
		r.leader().sweepTwice()
		return r.unrest()
	})
}

func (r *rig) unrest() string {
	r.Helper()
	cleanups := r.cleanups()
	complaints := slices.Concat(r.wrongObjects(cleanups), r.leftovers(cleanups))
	if len(complaints) == 0 {
		return ""
	}
	return fmt.Sprintf("%d things are wrong:\n%s", len(complaints), strings.Join(complaints[:min(10, len(complaints))], "\n"))
}

// wrongObjects compares what exists with what the triggers' labels call for.
func (r *rig) wrongObjects(cleanups []api.Cleanup) (complaints []string) {
	r.Helper()
	existing := r.downstreams()
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, uid := range r.steady {
		if o, exists := existing[name]; !r.kyvernoLoses && (!exists || o.UID != uid || o.DeletionTimestamp != nil) {
			r.Fatalf("loss: %s was deleted, and its trigger has always matched%s", name, story(cleanups, name))
		}
	}
	for name, o := range existing {
		if slices.Contains(o.Finalizers, downstream.Finalizer) {
			complaints = append(complaints, "stranded: our finalizer on "+name)
		}
	}
	for _, trigger := range r.list("v1", "ServiceAccount") {
		wanted := trigger.Labels[r.ID] == "on"
		if !wanted && !r.held[trigger.Name] {
			continue
		}
		for _, ref := range r.downstreamsOf(scene.Ref{Name: trigger.Name}) {
			if o, exists := existing[ref.Name]; !exists || o.DeletionTimestamp != nil {
				complaints = append(complaints, "loss: "+ref.Name+" is missing"+story(cleanups, ref.Name))
			} else if !wanted && !slices.ContainsFunc(cleanups, func(c api.Cleanup) bool { return c.Status.Phase == api.Held && lists(c, ref.Name) }) {
				complaints = append(complaints, "unreported: no held Cleanup lists "+ref.Name)
			}
			delete(existing, ref.Name)
		}
	}
	for name := range existing {
		complaints = append(complaints, "orphan: "+name+" is still there"+story(cleanups, name))
	}
	return complaints
}

func (r *rig) leftovers(cleanups []api.Cleanup) (complaints []string) {
	r.Helper()
	for _, c := range cleanups {
		if !c.Finished() && !r.held[c.Spec.Trigger.Name] {
			complaints = append(complaints, fmt.Sprintf("unfinished: Cleanup %s is %s %s: %s", c.Name, c.Status.Phase, c.Status.Reason, c.Status.Message))
		}
	}
	for _, request := range r.ourRequests() {
		complaints = append(complaints, "stranded: UpdateRequest "+request.GetName())
	}
	return complaints
}

func lists(c api.Cleanup, name string) bool {
	return slices.ContainsFunc(c.Status.Downstreams, func(e api.DownstreamStatus) bool { return e.Name == name })
}

// story is the timeline of every Cleanup that lists a downstream.
func story(cleanups []api.Cleanup, name string) string {
	var lines []string
	for _, c := range cleanups {
		if lists(c, name) {
			for _, step := range c.Status.Timeline {
				lines = append(lines, fmt.Sprintf("\n\t%s %s: %s", step.At.Format("15:04:05.000"), c.Name, step.Message))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// waitGone waits until no downstream of the triggers exists.
func (r *rig) waitGone(triggers ...scene.Ref) {
	r.Helper()
	r.Eventually(func() string {
		existing := r.downstreams()
		for _, trigger := range triggers {
			for _, ref := range r.downstreamsOf(trigger) {
				if _, exists := existing[ref.Name]; exists {
					return "orphan: " + ref.Name + " is still there" + story(r.cleanups(), ref.Name)
				}
			}
		}
		return ""
	})
}

// downstreams lists with no selector, so that it does not depend on the labels.
func (r *rig) downstreams() map[string]metav1.PartialObjectMetadata {
	r.Helper()
	kinds, byName := sets.New[output](), map[string]metav1.PartialObjectMetadata{}
	for _, o := range r.outputs {
		kinds.Insert(output{apiVersion: o.apiVersion, kind: o.kind})
	}
	for kind := range kinds {
		for _, o := range r.list(kind.apiVersion, kind.kind) {
			byName[o.Name] = o
		}
	}
	return byName
}

func (r *rig) list(apiVersion, kind string) []metav1.PartialObjectMetadata {
	r.Helper()
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind + "List"}}
	r.Must(r.Client.List(r.Context(), &list, client.InNamespace(r.namespace.Name)))
	return list.Items
}

// cleanups returns the records about this test's triggers.
func (r *rig) cleanups() []api.Cleanup {
	r.Helper()
	var list api.CleanupList
	r.Must(r.Client.List(r.Context(), &list, client.InNamespace(cluster.Namespace)))
	return slices.DeleteFunc(list.Items, func(c api.Cleanup) bool { return c.Spec.Trigger.Namespace != r.namespace.Name })
}

func (r *rig) requests() dynamic.ResourceInterface {
	return r.Dynamic.Resource(cluster.UpdateRequests).Namespace(cluster.KyvernoNamespace)
}

func (r *rig) ourRequests() []unstructured.Unstructured {
	r.Helper()
	list, err := r.requests().List(r.Context(), ours)
	if apierrors.IsNotFound(err) {
		return nil // Kyverno was uninstalled.
	}
	r.Must(err)
	return list.Items
}
