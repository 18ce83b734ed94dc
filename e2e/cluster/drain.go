package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ProbeName is spec.policy in the empty UpdateRequests that Drain sends.
const ProbeName = "e2e-probe"

// UpdateRequests is Kyverno's resource. They live in KyvernoNamespace.
var UpdateRequests = schema.GroupVersionResource{Group: "kyverno.io", Version: "v2", Resource: "updaterequests"}

// abandonAfter ends the wait for a request that Kyverno has taken up: after
// some errors it drops one from its queue, and leaves it Pending.
const abandonAfter = 30 * time.Second

// attempt is one try at a request. After a failure Kyverno counts up, and marks it Pending again.
type attempt struct {
	name    string
	retries int64
}

// Drain returns when the background controller has finished, or failed once
// more at, every UpdateRequest that was Pending before the call.
func (c *Cluster) Drain(ctx context.Context) error {
	// The queue is in order, so after this the earlier requests are with some worker, or done.
	if err := c.passProbe(ctx); err != nil || c.Workers == 1 {
		return err
	}
	open, err := c.pending(ctx)
	if err != nil || len(open) == 0 {
		return err
	}
	deadline := time.Now().Add(abandonAfter)
	err = waitFor(ctx, "Kyverno's workers", func(ctx context.Context) error {
		now, err := c.pending(ctx)
		if err != nil {
			return err
		}
		maps.DeleteFunc(open, func(a attempt, _ bool) bool { return !now[a] })
		if len(open) > 0 && time.Now().Before(deadline) {
			return fmt.Errorf("they have not finished %v", open)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for a := range open {
		c.progress("Kyverno seems to have given up on UpdateRequest %s", a.name)
		c.abandoned.Store(a, true)
	}
	// Kyverno remembers what it generated a moment after the request ends.
	return c.passProbe(ctx)
}

func (c *Cluster) pending(ctx context.Context) (map[attempt]bool, error) {
	list, err := c.Dynamic.Resource(UpdateRequests).Namespace(KyvernoNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing UpdateRequests: %w", err)
	}
	attempts := map[attempt]bool{}
	for _, request := range list.Items {
		policy, _, _ := unstructured.NestedString(request.Object, "spec", "policy")
		state, _, _ := unstructured.NestedString(request.Object, "status", "state")
		retries, _, _ := unstructured.NestedInt64(request.Object, "status", "retryCount")
		a := attempt{request.GetName(), retries}
		if _, abandoned := c.abandoned.Load(a); state == "Pending" && policy != ProbeName && !abandoned {
			attempts[a] = true
		}
	}
	return attempts, nil
}

// passProbe sends an empty request through the queue.
func (c *Cluster) passProbe(ctx context.Context) error {
	requests := c.Dynamic.Resource(UpdateRequests).Namespace(KyvernoNamespace)
	request, err := requests.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "kyverno.io/v2", "kind": "UpdateRequest",
		"metadata": map[string]any{"generateName": ProbeName + "-"},
		"spec": map[string]any{
			"requestType": "cel-generate", "policy": ProbeName, "rule": "", "deleteDownstream": false,
			"resource": map[string]any{}, "context": map[string]any{},
		},
	}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("probing Kyverno: %w", err)
	}
	pending := []byte(`{"status":{"state":"Pending"}}`)
	if request, err = requests.Patch(ctx, request.GetName(), types.MergePatchType, pending, metav1.PatchOptions{}, "status"); err != nil {
		return fmt.Errorf("probing Kyverno: %w", err)
	}
	return waitFor(ctx, "Kyverno's background controller", func(ctx context.Context) error {
		events, err := requests.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + request.GetName(), ResourceVersion: request.GetResourceVersion()})
		if err != nil {
			return err
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			if event.Type == watch.Deleted {
				return nil
			}
		}
		// The watch broke off, or no longer reaches back that far.
		if _, err := requests.Get(ctx, request.GetName(), metav1.GetOptions{}); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("it has not finished our UpdateRequest")
	})
}
