package gate

import (
	"context"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// staleFor is how long after the old object has gone its contents are refused. It must end: if a
// mutating webhook changes the new object, that differs from the rendering too, and has to get through.
const staleFor = 10 * time.Second

// replacing returns the record that is replacing an object, or nil.
func (g *Gate) replacing(o *downstream.Object) *api.Cleanup {
	for _, wanting := range g.Index.WantedBy(o.Key) {
		c := records.Repairing(g.Records.Open(wanting.Subject()), o.Key)
		if c == nil {
			continue
		}
		var e api.DownstreamStatus
		if listed := records.EntryOf(c, o.Key); listed != nil {
			e = *listed
		}
		if c.Replacing(e) && (e.GoneAt == nil || g.Clock.Since(e.GoneAt.Time) < staleFor) {
			return c
		}
	}
	return nil
}

// stale refuses to let Kyverno put back, from its cache, an object that was deleted to be generated anew.
func (g *Gate) stale(ctx context.Context, c *api.Cleanup, o *downstream.Object, raw []byte) (*answer, error) {
	if o.Subject == downstream.SubjectOf(c) && o.TriggerUID == c.Spec.Trigger.UID {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(raw); err != nil {
			return nil, errUnsure
		}
		if stale, err := g.Judge.IsStale(ctx, c.Spec.Policy, c.Spec.Trigger, o.Key, object); err != nil || !stale {
			return nil, err
		}
	} else if g.wantedByItsTrigger(o) {
		return nil, nil
	}
	ruling := judge.Ruling{
		Decision: decide.Decision{Action: decide.Delete, Reason: api.Drifted, Message: "it has the old contents, and is being replaced"},
		Facts:    decide.Facts{Object: o, Now: g.Clock.Now(), Candidates: []decide.Candidate{{Policy: c.Spec.Policy}}},
	}
	a := newAnswer(admissionv1.Create, ruling, false)
	a.Object.UID, a.record = "", c.Name
	return a, nil
}

// wantedByItsTrigger is for a third trigger that generates the object meanwhile.
func (g *Gate) wantedByItsTrigger(o *downstream.Object) bool {
	return slices.ContainsFunc(g.Index.WantedBy(o.Key), func(e *index.Entry) bool { return e.Subject() == o.Subject && e.Trigger().UID == o.TriggerUID })
}
