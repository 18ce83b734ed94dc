package judge

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Harmless reports whether a request that fails, or generates nothing, costs no other object.
func (j *Judge) Harmless(policy v1alpha1.PolicyRef) bool {
	return policy.Namespace != "" || j.Kyverno().ScopesByTrigger()
}

// Expected is as much of a Generation as needs no read. It takes Kyverno to evaluate a request of ours as it does at admission.
func (j *Judge) Expected(p policies.Policy, trigger v1alpha1.ObjectRef, verdict cel.Verdict, wanted cel.Set) *decide.Generation {
	c := decide.Candidate{Verdict: verdict, Wanted: wanted}
	key := downstream.KeyOf(trigger)
	kind, _ := j.Catalog.ByKind(key.GroupKind)
	g := &decide.Generation{
		Kyverno: j.Kyverno(), Policy: p, Trigger: trigger, Resource: kind.GroupResource(), Namespace: j.Index.Namespace(home(key)),
		Admitted: c, Requested: c, Keys: wanted.Keys, Harmless: j.Harmless(policies.Ref(p.Policy)), Holdings: j.Index.Holdings(p.Policy),
	}
	if o := j.Index.Labelled(key); o != nil {
		g.Output, g.OutputWanted = true, slices.ContainsFunc(j.Index.WantedBy(key), func(e *index.Entry) bool { return e.Policy.Name == o.Subject.Policy })
	}
	return g
}

// home is the namespace whose labels a webhook's namespaceSelector looks at.
func home(trigger cel.Key) string {
	if trigger.GroupKind == (schema.GroupKind{Kind: "Namespace"}) {
		return trigger.Name
	}
	return trigger.Namespace
}

// Generation reads it live. It returns nil if the policy or the trigger is gone or going, or they do not match.
func (j *Judge) Generation(ctx context.Context, policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef) (*decide.Generation, error) {
	g, _, err := j.generation(ctx, policy, trigger)
	return g, err
}

// renderings are the objects of both evaluations. They may hold a Secret's contents.
type renderings struct {
	objects             map[cel.Key]*unstructured.Unstructured
	admitted, requested map[cel.Key]*drift.Rendered
}

func asStored(objects map[cel.Key]*unstructured.Unstructured) map[cel.Key]*drift.Rendered {
	all := make(map[cel.Key]*drift.Rendered, len(objects))
	for key, object := range objects {
		all[key] = drift.Render(key, object)
	}
	return all
}

func (j *Judge) generation(ctx context.Context, policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef) (_ *decide.Generation, none renderings, _ error) {
	r, key, hint := j.reading(ctx), downstream.KeyOf(trigger), trigger.GroupVersionKind().Version
	r.beginTrigger(key, hint)
	r.startNamespace(key.Namespace)
	p, exists, err := j.Policies.Live(ctx, policy.Namespace, policy.Name)
	if err != nil || !exists {
		return nil, none, err
	}
	lists := &outputLists{Cluster: r.lookups, policies: j.Policies.Set()}
	r.lookups, r.renders = lists, true
	admitted := r.evaluateAs(p.Policy, key, hint, false)
	c := admitted.Candidate
	if c.Trigger.Presence == decide.ReadFailed {
		return nil, none, fmt.Errorf("the trigger could not be read: %s", c.Trigger.Problem)
	}
	leaving, err := r.terminating(trigger.Namespace)
	if err != nil || leaving || c.Trigger.Presence != decide.Present || c.Trigger.Terminating || !c.Verdict.MightMatch() {
		return nil, none, err
	}
	g, requested := j.Expected(p, c.Trigger.Ref, c.Verdict, c.Wanted), r.evaluateAs(p.Policy, key, hint, true)
	g.Requested, g.HoldingsUnknown, g.Keys = requested.Candidate, !j.Index.InventoryKnown(p.Policy), nil
	// The evaluation has read it.
	object, _ := r.startTrigger(g.Resource.WithVersion(g.Trigger.GroupVersionKind().Version), key)()
	g.Metadata = metav1.ObjectMeta{
		UID: object.GetUID(), CreationTimestamp: object.GetCreationTimestamp(),
		Labels: object.GetLabels(), Annotations: object.GetAnnotations(), ManagedFields: object.GetManagedFields(),
	}
	g.Output, g.ListsOutput = g.Metadata.Labels[downstream.PolicyLabel] != "", lists.found
	if g.Namespace, err = r.namespace(home(key)); err != nil {
		return nil, none, err
	}
	rendered := renderings{admitted.objects, asStored(admitted.objects), asStored(requested.objects)}
	for _, key := range c.Wanted.Keys {
		namespace, err := r.namespace(key.Namespace)
		if err != nil {
			return nil, none, err
		}
		if key.Namespace != "" && (namespace == nil || namespace.DeletionTimestamp != nil) {
			continue
		}
		g.Keys = append(g.Keys, key)
		a, b := rendered.admitted[key], rendered.requested[key]
		if (a == nil && len(p.Unrepeatable()) > 0) || (a != nil && !a.Whole()) {
			g.Random = append(g.Random, key)
		}
		g.RendersOtherwise = g.RendersOtherwise || (a != nil && b != nil && a.Digest() != b.Digest())
	}
	return g, rendered, nil
}

// outputLists notes whether an evaluation lists what a policy with lookups has generated. Only those can feed each other that way.
type outputLists struct {
	cel.Cluster
	policies *policies.Set
	found    bool
}

func (l *outputLists) List(ctx context.Context, resource schema.GroupVersionResource, namespace string, labels map[string]string) (*unstructured.UnstructuredList, error) {
	list, err := l.Cluster.List(ctx, resource, namespace, labels)
	l.found = l.found || (err == nil && slices.ContainsFunc(list.Items, func(o unstructured.Unstructured) bool {
		return slices.ContainsFunc(l.policies.Named(o.GetLabels()[downstream.PolicyLabel]), func(p policies.Policy) bool { return len(p.Lookups()) > 0 })
	}))
	return list, err
}
