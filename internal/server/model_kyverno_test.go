package server

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// requestAttempts is how often Kyverno tries a request that fails.
const requestAttempts = 5

// kyvernoModel is Kyverno 1.19.1, as far as GeneratingPolicies go. Its background controller does one thing at a
// time, so of the races between Kyverno's own goroutines it has only the one that undoes an update. Its admission controller is never down.
type kyvernoModel struct {
	api      *admittingAPI
	policies []modelPolicy
	written  atomic.Int32
	// undoes is the number of updates that it is yet to undo.
	undoes atomic.Int32
	// renderedAgain has each objectName that existed and had to stay as it was, and that a request of ours had rendered again.
	renderedAgain sync.Map

	// cache and work are those of the background controller, and end with it.
	cache *kyvernoCache
	work  chan func()
	// created are the objects of the request under way. Its next attempt renders them again.
	created sets.Set[types.UID]
	stop    func()
}

// start runs a background controller that remembers nothing.
func (k *kyvernoModel) start(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	work, running := make(chan func(), 1<<12), &sync.WaitGroup{}
	k.cache, k.work, k.stop = &kyvernoCache{k.api, map[types.UID]*cacheEntry{}, sets.New[string]()}, work, func() { cancel(); running.Wait() }
	k.hourlyPass()
	for _, key := range k.api.cluster.Keys(requests) {
		work <- func() { k.process(ctx, key) }
	}
	k.api.cluster.React(ctx, "", func(before, after *kubetest.Object) {
		switch {
		case kubetest.State(after) == "Pending":
			work <- func() { k.process(ctx, nameOf(after).key) }
		case after == nil:
			work <- func() { k.cache.deleted(ctx, before) }
		case before != nil && after.GetKind() != "Cleanup":
			work <- func() { k.cache.updated(ctx, after) }
		}
	})
	running.Go(func() {
		for ctx.Err() == nil {
			select {
			case do := <-work:
				do()
			case <-ctx.Done():
			}
		}
	})
}

// admit writes the requests for a write to a trigger. The conditions filter only a CREATE.
func (k *kyvernoModel) admit(operation admissionv1.Operation, before, after *kubetest.Object) {
	review, trigger := map[string]any{"operation": string(operation), "userInfo": map[string]any{"username": tenantUser}}, before
	if before != nil {
		review["oldObject"] = before.Object
	}
	if after != nil {
		review["object"], trigger = after.Object, after
	}
	for _, p := range k.policies {
		if p.unsynchronized && operation == admissionv1.Delete {
			continue
		}
		if outputs, _ := k.evaluate(p, trigger); p.covers(nameOf(trigger).key) && (operation != admissionv1.Create || len(outputs) > 0) {
			entry := requestEntry(nameOf(trigger).key, string(trigger.GetUID()))
			entry["deleteDownstream"], entry["synchronize"] = operation == admissionv1.Delete, operation == admissionv1.Update && !p.unsynchronized
			k.request(p, review, []any{entry})
		}
	}
}

// hourlyPass evaluates the trigger of each cached downstream. For a policy that has none, it fills the cache from what exists.
func (k *kyvernoModel) hourlyPass() {
	k.work <- func() {
		for _, p := range k.policies {
			var entries []any
			for _, uid := range k.cache.of(p, "") {
				set := k.cache.entries[uid].object.GetLabels()
				entries = append(entries, requestEntry(set[triggerLabel+"namespace"]+"/"+set[triggerLabel+"name"], set[triggerLabel+"uid"]))
				k.cache.entries[uid].invalid = true
			}
			if len(entries) == 0 && !p.unsynchronized {
				for _, key := range slices.DeleteFunc(k.api.cluster.Keys(accounts), func(key string) bool { return !p.covers(key) }) {
					entry := requestEntry(key, string(k.api.cluster.Get(accounts, key).GetUID()))
					entry["cacheRestore"], entries = true, append(entries, entry)
				}
			}
			if len(entries) > 0 {
				k.request(p, nil, entries)
			}
		}
	}
}

func requestEntry(trigger, uid string) map[string]any {
	return map[string]any{"synchronize": true, "trigger": map[string]any{
		"apiVersion": "v1", "kind": "ServiceAccount", "namespace": path.Dir(trigger), "name": path.Base(trigger), "uid": uid,
	}}
}

func (k *kyvernoModel) request(p modelPolicy, review map[string]any, entries []any) {
	request := kubetest.Parse("{kind: UpdateRequest, metadata: {namespace: kyverno, name: ur-%05d}, spec: {requestType: cel-generate, policy: %s}, status: {state: Pending}}",
		k.written.Add(1), p)
	if setField(request, entries, "spec", "ruleContext"); review != nil {
		setField(request, review, "spec", "context", "admissionRequestInfo", "admissionRequest")
	}
	k.api.cluster.Apply(request)
}

// process carries out a request, Kyverno's own or ours.
func (k *kyvernoModel) process(ctx context.Context, key string) {
	request := k.api.cluster.Get(requests, key)
	if kubetest.State(request) != "Pending" {
		return
	}
	p := k.policies[slices.IndexFunc(k.policies, func(p modelPolicy) bool { return p.String() == textField(request.Object, "spec", "policy") })]
	entries, _, _ := unstructured.NestedSlice(request.Object, "spec", "ruleContext")
	admitted, _, _ := unstructured.NestedMap(request.Object, "spec", "context", "admissionRequestInfo", "admissionRequest", "object")
	k.created = sets.New[types.UID]()
	status, ours := map[string]any{}, request.GetLabels()[downstream.ManagedByLabel] == "gpol-reaper"
	for attempt := 0; attempt < requestAttempts && status["state"] != "Completed"; attempt++ {
		status = map[string]any{"state": "Completed"}
		var listed []any
		var failures []string
		for _, entry := range entries {
			generated, err := k.processEntry(ctx, p, entry.(map[string]any), admitted, ours)
			if err != nil {
				failures = append(failures, fmt.Sprintf("gpol %s rule %s error for trigger v1/ServiceAccount/%s/%s: %v", p, p.name,
					textField(entry.(map[string]any), "trigger", "namespace"), textField(entry.(map[string]any), "trigger", "name"), err))
				status["state"], status["message"] = "Failed", strings.Join(failures, "; ")
			}
			for _, o := range generated {
				listed = append(listed, map[string]any{"apiVersion": o.GetAPIVersion(), "kind": o.GetKind(), "namespace": o.GetNamespace(), "name": o.GetName()})
			}
		}
		status["generatedResources"] = listed
	}
	if ours {
		k.api.seen.add(fmt.Sprint("our request had deleteDownstream ", entries[0].(map[string]any)["deleteDownstream"]))
	}
	request.Object["status"] = status
	// It fails if we have taken the request back, or Kyverno is stopping.
	if _, err := k.api.resource(request).UpdateStatus(ctx, request, metav1.UpdateOptions{}); err == nil {
		k.api.cluster.Delete(requests, key)
	}
}

func (k *kyvernoModel) processEntry(ctx context.Context, p modelPolicy, entry, admitted map[string]any, ours bool) (generated []*kubetest.Object, _ error) {
	uid, nothing := textField(entry, "trigger", "uid"), func(objectName) bool { return false }
	if entry["deleteDownstream"] == true {
		k.cache.deleteUnless(ctx, p, uid, nothing)
		return nil, nil
	}
	trigger := k.api.cluster.Get(accounts, textField(entry, "trigger", "namespace")+"/"+textField(entry, "trigger", "name"))
	if trigger == nil || string(trigger.GetUID()) != uid {
		return nil, errors.New("the trigger was not found")
	} else if admitted != nil {
		trigger = &kubetest.Object{Object: admitted}
	}
	outputs, fails := k.evaluate(p, trigger)
	if fails {
		return nil, errors.New("no such key")
	}
	restores := entry["cacheRestore"] == true
	for _, output := range outputs {
		rendered := k.render(p, output, trigger)
		existed := nameOf(rendered).in(k.api.cluster) != nil
		o, err := k.generate(ctx, rendered, restores)
		if o != nil && !existed {
			k.created.Insert(o.GetUID())
		} else if o != nil && ours && !k.created.Has(o.GetUID()) && (output.random || p.unsynchronized) {
			k.renderedAgain.Store(nameOf(o), true)
		}
		if err != nil {
			// What it has generated so far is not cached.
			return nil, err
		} else if o != nil {
			generated = append(generated, o)
		}
	}
	if p.unsynchronized {
		return generated, nil
	}
	for _, o := range generated {
		k.cache.entries[o.GetUID()] = &cacheEntry{object: o}
	}
	if len(generated) > 0 {
		// A kind that the trigger no longer has goes even without synchronize.
		k.cache.deleteUnless(ctx, p, uid, func(name objectName) bool {
			return slices.ContainsFunc(generated, func(o *kubetest.Object) bool { return o.GetKind() == name.kind })
		})
	}
	if entry["synchronize"] == true && (!restores || len(outputs) == 0 || len(generated) > 0) {
		k.cache.deleteUnless(ctx, p, uid, func(name objectName) bool {
			return slices.ContainsFunc(generated, func(o *kubetest.Object) bool { return nameOf(o) == name })
		})
	}
	return generated, nil
}

func (k *kyvernoModel) evaluate(p modelPolicy, trigger *kubetest.Object) (outputs []output, fails bool) {
	return p.evaluate(nameOf(trigger).key, trigger.GetLabels(), lookedUpIn(k.api.cluster))
}

func (k *kyvernoModel) render(p modelPolicy, output output, trigger *kubetest.Object) *kubetest.Object {
	name := output.of(nameOf(trigger).key)
	o := kubetest.Downstream(name.key, p.name, trigger)
	o.SetGroupVersionKind(modelResources[name.kind].GroupVersion().WithKind(name.kind))
	output.renders(trigger.GetLabels(), lookedUpIn(k.api.cluster)).writeTo(o)
	if output.random {
		setField(o, rand.String(8), "data", "token")
	}
	if name.kind == kindSecret {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{sourceUIDLabel: string(k.api.cluster.Get("secrets", cloneSource).GetUID())}))
	}
	return o
}

// generate returns nil for an object that it skips. Three labels make one that exists Kyverno's own, whoever wrote them.
func (k *kyvernoModel) generate(ctx context.Context, o *kubetest.Object, restores bool) (*kubetest.Object, error) {
	existing := nameOf(o).in(k.api.cluster)
	switch {
	case existing == nil && restores:
		return nil, nil
	case existing == nil:
		return k.api.create(ctx, kyvernoUser, o)
	case slices.ContainsFunc([]string{downstream.ManagedByLabel, downstream.PolicyLabel, triggerLabel + "uid"}, func(label string) bool {
		return existing.GetLabels()[label] != o.GetLabels()[label]
	}):
		return nil, nil
	case restores:
		k.api.seen.add("Kyverno restored its cache")
		return existing, nil
	}
	updated, err := k.api.update(ctx, kyvernoUser, o)
	if err != nil {
		k.api.seen.add("Kyverno's update failed")
	} else if k.undoes.Load() > 0 && k.cache.undo(ctx, updated) {
		k.undoes.Add(-1)
	}
	return updated, err
}
