package kyverno

import (
	"context"
	"log/slog"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// UpdateRequests is the resource through which Kyverno's controllers, and we, ask for generation.
var UpdateRequests = schema.GroupVersionResource{Group: "kyverno.io", Version: "v2", Resource: "updaterequests"}

const (
	// linger is how long a request is remembered after its end: Kyverno deletes surplus only then.
	linger = 10 * time.Second
	// markWithin is well short of the 5 s after which Kyverno 1.20 starts a request that has no state.
	markWithin  = 2 * time.Second
	maxAdmitted = 4096
)

// Request is one trigger's entry in an UpdateRequest that Kyverno wrote itself. It holds no object's contents.
type Request struct {
	// Operation, From and User are those of the admission request that caused it, if one did.
	Operation admissionv1.Operation
	// From is the trigger's resourceVersion before that request.
	From, User string
	// Deletes is set if it may make Kyverno delete downstreams.
	Deletes bool
	// EndedAt is zero while the request exists.
	SeenAt, EndedAt time.Time
}

// owner is what a downstream's labels say.
type owner struct {
	policy  string
	trigger types.UID
}

type tracked struct {
	Request
	policy string
	owners []owner
}

// Requests follows Kyverno's own UpdateRequests. Unlike an admission review, they cannot be
// forged, and they show what Kyverno is acting on before the API server has stored it.
type Requests struct {
	stuck  func(name string)
	clock  clock.PassiveClock
	health kube.Health
	// failures has the last message by owner.
	failures *lru.Cache
	// generated has what finished requests generated, and for which triggers.
	generated *lru.Cache
	// admitted has, by owner, when an admission request last made Kyverno write a request.
	admitted *lru.Cache
	// Only the stream's goroutine uses these.
	unlisted map[string]*tracked
	unmarked map[string]*time.Timer

	mu       sync.Mutex
	byName   map[string]*tracked
	byOwner  map[owner][]*tracked
	listedAt time.Time
	// ended are in the order of their end.
	ended []*tracked
}

// NewRequests returns an empty Requests. stuck hears of each request of gpol-reaper's that is still not marked Pending after markWithin.
func NewRequests(clock clock.PassiveClock, stuck func(name string)) *Requests {
	return &Requests{
		clock: clock, stuck: stuck, failures: lru.New(maxFailures), generated: lru.New(maxGenerated), admitted: lru.New(maxAdmitted),
		unmarked: map[string]*time.Timer{}, byName: map[string]*tracked{}, byOwner: map[owner][]*tracked{},
	}
}

// Run follows the requests until ctx ends.
func (r *Requests) Run(ctx context.Context, client dynamic.ResourceInterface, log *slog.Logger) {
	kube.Stream[*unstructured.Unstructured, *unstructured.UnstructuredList]{
		Client: client, Options: metav1.ListOptions{Limit: 100}, Sink: r, Health: &r.health, Log: log.With("resource", UpdateRequests.GroupResource().String()),
	}.Run(ctx)
}

// Err is nil while the requests are known.
func (r *Requests) Err() error { return r.health.Err() }

// For returns the current requests for a trigger under a policy's bare name, the oldest first.
func (r *Requests) For(policy string, trigger types.UID) []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expire()
	var found []Request
	for _, t := range r.byOwner[owner{policy, trigger}] {
		found = append(found, t.Request)
	}
	return found
}

// Pending reports whether Kyverno has yet to finish a request of its own for a trigger.
func (r *Requests) Pending(policy string, trigger types.UID) bool {
	return slices.ContainsFunc(r.For(policy, trigger), func(request Request) bool { return request.EndedAt.IsZero() })
}

// LastAdmitted returns when a write to a trigger last made Kyverno generate, whether or not the API server stored it, or zero.
func (r *Requests) LastAdmitted(policy string, trigger types.UID) time.Time {
	found, _ := r.admitted.Get(owner{policy, trigger})
	at, _ := found.(time.Time)
	return at
}

// Busy reports whether Kyverno has, or may have, requests of its own to carry out for a policy, named in full.
func (r *Requests) Busy(policy string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.byName {
		if t.policy == policy {
			return true
		}
	}
	return r.Err() != nil
}

// Begin implements kube.Sink.
func (r *Requests) Begin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unlisted, r.listedAt = maps.Clone(r.byName), r.clock.Now()
}

// WatchedSince returns the time since which no request was missed.
func (r *Requests) WatchedSince() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Err() != nil {
		return r.clock.Now()
	}
	return r.listedAt
}

// End implements kube.Sink.
func (r *Requests) End(context.Context) {
	for name := range r.unlisted {
		r.end(name)
	}
	r.unlisted = nil
}

// Delete implements kube.Sink.
func (r *Requests) Delete(_ context.Context, object *unstructured.Unstructured) {
	r.stopTimer(object.GetName())
	r.end(object.GetName())
}

func (r *Requests) stopTimer(name string) {
	if timer := r.unmarked[name]; timer != nil {
		timer.Stop()
		delete(r.unmarked, name)
	}
}

// Put implements kube.Sink.
func (r *Requests) Put(_ context.Context, object *unstructured.Unstructured) {
	name := object.GetName()
	delete(r.unlisted, name)
	r.noteFailure(object.Object)
	r.noteGenerated(object.Object)
	if object.GetLabels()[downstream.ManagedByLabel] == "gpol-reaper" {
		if r.stopTimer(name); text(object.Object, "status", "state") == "" {
			r.unmarked[name] = time.AfterFunc(markWithin, func() { r.stuck(name) })
		}
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName[name] != nil || text(object.Object, "spec", "requestType") != "cel-generate" {
		return
	}
	t := parseRequest(object.Object)
	r.byName[name], t.SeenAt = t, r.clock.Now()
	for _, o := range t.owners {
		if r.byOwner[o] = append(r.byOwner[o], t); t.Operation != "" {
			r.admitted.Add(o, t.SeenAt)
		}
	}
}

func parseRequest(object map[string]any) *tracked {
	found, _, _ := unstructured.NestedFieldNoCopy(object, "spec", "context", "admissionRequestInfo", "admissionRequest")
	admission, _ := found.(map[string]any)
	t := &tracked{policy: text(object, "spec", "policy"), Request: Request{
		Operation: admissionv1.Operation(text(admission, "operation")),
		From:      text(admission, "oldObject", "metadata", "resourceVersion"), User: text(admission, "userInfo", "username"),
	}}
	for _, fields := range entriesOf(object) {
		t.Deletes = t.Deletes || fields["deleteDownstream"] == true || fields["synchronize"] == true
		t.owners = append(t.owners, owner{path.Base(t.policy), types.UID(text(fields, "trigger", "uid"))})
	}
	return t
}

func text(object map[string]any, fields ...string) string {
	value, _, _ := unstructured.NestedString(object, fields...)
	return value
}

func (r *Requests) end(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.byName[name]; t != nil {
		delete(r.byName, name)
		t.EndedAt, r.ended = r.clock.Now(), append(r.ended, t)
	}
	r.expire()
}

func (r *Requests) expire() {
	for ; len(r.ended) > 0 && r.clock.Since(r.ended[0].EndedAt) > linger; r.ended = r.ended[1:] {
		for _, o := range r.ended[0].owners {
			if r.byOwner[o] = slices.DeleteFunc(r.byOwner[o], func(t *tracked) bool { return t == r.ended[0] }); len(r.byOwner[o]) == 0 {
				delete(r.byOwner, o)
			}
		}
	}
}
