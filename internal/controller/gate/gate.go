// Package gate answers Kyverno's requests to delete a downstream or to put one back. It is
// the only place where gpol-reaper refuses anything, and whatever goes wrong, it allows.
package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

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

// Gate is safe for concurrent use.
type Gate struct {
	// Operations returns those that may be refused now.
	Operations func() []admissionregistrationv1.OperationType
	Judge      *judge.Judge
	Index      *index.Index
	Policies   *policies.Store
	Records    *records.Store
	Requests   *kyverno.Requests
	History    *History
	Metrics    *telemetry.Metrics
	Kyverno    func() kyverno.Settings
	Clock      clock.PassiveClock

	busy atomic.Int32
}

// errUnsure ends a review that fails open.
var errUnsure = errors.New("the gate cannot tell")

// Review returns why a request is refused, or "".
func (g *Gate) Review(ctx context.Context, request *admissionv1.AdmissionRequest) string {
	if request.UserInfo.Username != g.Kyverno().BackgroundUser || request.SubResource != "" ||
		!slices.Contains(g.Operations(), admissionregistrationv1.OperationType(request.Operation)) {
		return ""
	}
	started, operation := g.Clock.Now(), string(request.Operation)
	answer, err := g.review(ctx, request)
	g.Metrics.GateDuration.Observe(g.Clock.Since(started).Seconds())
	if answer != nil && (!answer.Allowed || answer.Operation == admissionv1.Delete) && !ptr.Deref(request.DryRun, false) {
		g.History.add(*answer)
	}
	switch {
	case err != nil:
		g.Metrics.GateReviews.WithLabelValues(operation, "failed-open").Inc()
		return ""
	case answer == nil || answer.Allowed:
		g.Metrics.GateReviews.WithLabelValues(operation, "allowed").Inc()
		return ""
	}
	g.Metrics.GateReviews.WithLabelValues(operation, "refused").Inc()
	g.Metrics.GateRefusals.WithLabelValues(answer.ruling.Policy().String(), operation, string(answer.Reason)).Inc()
	// Anyone who reaches the port reads this, so it says nothing about the cluster.
	return fmt.Sprintf("gpol-reaper refuses this (%s); its Cleanups say why", answer.Reason)
}

// review returns nil for a request that is none of the gate's business.
func (g *Gate) review(ctx context.Context, request *admissionv1.AdmissionRequest) (*answer, error) {
	defer g.busy.Add(-1)
	if g.busy.Add(1) > atOnce || g.Records.Err() != nil || g.Policies.Err() != nil {
		return nil, errUnsure
	}
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	raw, rule := request.Object.Raw, g.recreation
	if request.Operation == admissionv1.Delete {
		raw, rule = request.OldObject.Raw, g.deletion
	}
	var object metav1.PartialObjectMetadata
	if json.Unmarshal(raw, &object) != nil || object.Name == "" {
		return nil, errUnsure
	}
	o := g.Index.Parse(schema.GroupVersionKind(request.Kind), &object)
	if o.Origin == downstream.Foreign {
		return nil, nil
	}
	a, err := rule(ctx, o)
	if a != nil && (a.ruling.Transient() || ctx.Err() != nil) {
		a.Allowed, err = true, errUnsure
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
