// Package gate answers Kyverno's requests to delete a downstream or to put one back. It is
// the only place where gpol-reaper refuses anything, and whatever goes wrong, it allows, unless
// the object is of a protected kind.
package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/telemetry"
)

const (
	// deadline is short of the webhook's timeout, so that what we record is what the API server heard.
	deadline = 2500 * time.Millisecond
	// landing is how long after Kyverno heard of an update we wait for it to be stored.
	// Kyverno holds a global lock meanwhile.
	landing = time.Second
	// lookups is how long we then wait for other triggers to make theirs again.
	lookups = time.Second
	// atOnce is more than Kyverno's workers send, and bounds what forged reviews can cost.
	atOnce = 32
)

// Refuses is what the gate may refuse now.
type Refuses struct {
	Recreation, Deletion bool
	// Protected is the deletion of a protected kind, and Unlabelled that of an object which no policy generated.
	Protected, Unlabelled bool
}

// Gate is safe for concurrent use.
type Gate struct {
	Refuses  func() Refuses
	Judge    *judge.Judge
	Index    *index.Index
	Policies *policies.Store
	Records  *records.Store
	Requests *kyverno.Requests
	History  *History
	Metrics  *telemetry.Metrics
	Kyverno  func() kyverno.Settings
	Clock    clock.PassiveClock

	busy atomic.Int32
	// deleted has the orphans that a Cleanup saw go, and left the UIDs that have left the inventory.
	deleted, left *lru.Cache
	// passed says when the gate last let Kyverno delete a deletedObject.
	passed *lru.Cache
}

// errUnsure ends a review that the gate cannot decide.
var errUnsure = errors.New("the gate cannot tell")

// Review returns why a request is refused, or "". Anyone who reaches the port reads that, so it says nothing about the cluster.
func (g *Gate) Review(ctx context.Context, request *admissionv1.AdmissionRequest) string {
	// While the account is only a guess, the one that was registered earlier decides who gets here.
	settings, user := g.Kyverno(), request.UserInfo.Username
	fromKyverno := user == settings.BackgroundUser || (settings.BackgroundUserGuessed && isAccountIn(user, settings.BackgroundUser))
	if !fromKyverno || request.SubResource != "" {
		return ""
	}
	refuses, kind, deletes := g.Refuses(), schema.GroupVersionKind(request.Kind), request.Operation == admissionv1.Delete
	raw, asked := request.Object.Raw, refuses.Recreation && request.Operation == admissionv1.Create
	rule := func(ctx context.Context, o *downstream.Object) (*answer, error) { return g.recreation(ctx, o, raw) }
	failsClosed := deletes && refuses.Protected && g.Judge.Protects(kind.GroupKind())
	if deletes {
		raw, rule, asked = request.OldObject.Raw, g.deletion, refuses.Deletion || failsClosed
	}
	if !asked && (!deletes || !refuses.Unlabelled) {
		return ""
	}
	count := func(result string) { g.Metrics.GateReviews.WithLabelValues(string(request.Operation), result).Inc() }
	var object metav1.PartialObjectMetadata
	err := json.Unmarshal(raw, &object)
	if deletes && refuses.Unlabelled && err == nil && object.Name != "" && g.neverGenerated(kind, &object) {
		// Kyverno deletes by name, also a name that it only remembers because we refused to let it create that.
		count("refused")
		return "gpol-reaper refuses this: no policy generated the object"
	} else if !asked {
		return ""
	}

	started := g.Clock.Now()
	var a *answer
	if err == nil {
		a, err = g.review(ctx, kind, &object, rule)
	}
	g.Metrics.GateDuration.Observe(g.Clock.Since(started).Seconds())
	if a != nil && err != nil {
		a.Allowed = !failsClosed
	}
	if a != nil && (!a.Allowed || deletes) && !ptr.Deref(request.DryRun, false) {
		if g.History.add(*a); deletes && a.Allowed {
			g.passed.Add(deletedObject{a.ruling.Object.Key, a.ruling.Object.Subject}, g.Clock.Now())
		}
	}
	switch {
	case err != nil && failsClosed:
		count("failed-closed")
		return fmt.Sprintf("gpol-reaper refuses this (%s), because it cannot tell now whether the object may go", api.ProtectedKind)
	case err != nil:
		count("failed-open")
		return ""
	case a == nil || a.Allowed:
		count("allowed")
		return ""
	}
	count("refused")
	g.Metrics.GateRefusals.WithLabelValues(a.ruling.Policy().String(), string(request.Operation), string(a.Reason)).Inc()
	return fmt.Sprintf("gpol-reaper refuses this (%s); its Cleanups say why", a.Reason)
}

// isAccountIn reports whether a user is a ServiceAccount in the same namespace as another.
func isAccountIn(user, other string) bool {
	return strings.HasPrefix(user, other[:strings.LastIndex(other, ":")+1])
}

// review returns nil for a request that is none of the gate's business.
func (g *Gate) review(ctx context.Context, kind schema.GroupVersionKind, object *metav1.PartialObjectMetadata,
	rule func(context.Context, *downstream.Object) (*answer, error)) (a *answer, err error) {
	defer func() {
		// The handler would allow the request.
		if recover() != nil {
			g.History.Log.Error("the gate panicked", "stack", string(debug.Stack()))
			a, err = nil, errUnsure
		}
	}()
	o := g.Index.Parse(kind, object)
	if o.Origin == downstream.Foreign {
		return nil, nil
	}
	defer g.busy.Add(-1)
	if g.busy.Add(1) > atOnce || o.Name == "" || g.Records.Err() != nil || g.Policies.Err() != nil {
		return nil, errUnsure
	}
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	// A refusal for a reason that is sure stands, although some read ran out of time.
	if a, err = rule(ctx, o); a != nil && (a.ruling.Transient() || (a.Allowed && ctx.Err() != nil)) {
		err = errUnsure
	}
	return a, err
}

// unstored returns the request of Kyverno's, if there is one, for a write to the trigger that the watch has not seen.
func (g *Gate) unstored(o *downstream.Object) (kyverno.Request, bool) {
	uid, version := g.Index.Revision(o.Subject.Trigger)
	for _, r := range slices.Backward(g.Requests.For(o.Subject.Policy, o.TriggerUID)) {
		if (r.From != "" && r.From == version) || (r.Operation == admissionv1.Create && uid != o.TriggerUID) {
			return r, true
		}
	}
	return kyverno.Request{}, false
}
