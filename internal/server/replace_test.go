package server

import (
	"cmp"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

var boundRole = objectName{kindBinding, "a/bind-x"}

// bindRoles starts us and the model of Kyverno, which binds a/x to admin. lower relabels it to view.
func (r *rig) bindRoles() (p *player, lower func()) {
	h := history{policies: []modelPolicy{{name: "bind", outputs: []output{{kind: kindBinding, name: "bind-", owner: ownedByLabel}}}}}
	p = r.newPlayer(h, true, newTally())
	r.Cleanup(func() { p.model.stop() })
	s := step{action: setRole, trigger: "a/x", value: "view"}
	return p, func() { p.take(s, h.first().after(s)) }
}

// role is empty if the binding does not exist.
func (r *rig) role() string {
	if o := boundRole.in(r.cluster); o != nil {
		return contentsOf(o).role
	}
	return ""
}

// crashing is a replica's connection. It is cut once left is down to zero, and each write takes one from that.
type crashing struct {
	http.RoundTripper
	left *atomic.Int32
}

func (c crashing) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && c.left.Add(-1) < 0 {
		return nil, errors.New("the replica has crashed")
	}
	return c.RoundTripper.RoundTrip(request)
}

// crashAfter lowers the role, crashes after some writes, and starts again in a mode. It returns the role at the crash.
func crashAfter(t *testing.T, writes int32, mode annotation.Drift) (atCrash string) {
	const plenty = 1 << 20
	inBubble(t, func(r *rig) {
		var left atomic.Int32
		left.Store(plenty)
		r.transport = crashing{r.cluster, &left}
		p, lower := r.bindRoles()
		left.Store(writes)
		lower()
		pass(3 * time.Second)
		p.stop()
		atCrash = r.role()
		left.Store(plenty)
		r.options.Drift = mode
		p.startReaper()
		pass(promiseSweep)
		want := "view"
		if mode != annotation.DriftRepair {
			want = cmp.Or(atCrash, want)
		}
		if got := r.role(); got != want {
			r.Errorf("after a crash at write %d the role was %q, and under drift=%s it is now %q, want %q", writes, atCrash, mode, got, want)
		}
	})
	return atCrash
}

func TestAReplacementSurvivesACrashAfterEachOfItsWrites(t *testing.T) {
	t.Parallel()
	var leftDeleted []int32
	// It ends with the first crash that comes after the new binding.
	for writes, role := int32(1), ""; role != "view"; writes++ {
		if role = crashAfter(t, writes, annotation.DriftRepair); role == "" {
			leftDeleted = append(leftDeleted, writes)
		} else if writes > 30 {
			t.Fatal("the replacement does not end")
		}
	}
	if len(leftDeleted) == 0 {
		t.Fatal("no crash left the binding deleted")
	}
	// The write before the delete is the record that announces it.
	for _, writes := range append(leftDeleted, leftDeleted[0]-1) {
		crashAfter(t, writes, annotation.DriftReport)
		crashAfter(t, writes, annotation.DriftOff)
	}
}

func TestTheGateRefusesTheOldContentsOfAReplacedObjectForAWhile(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		_, lower := r.bindRoles()
		stale, fresh := boundRole.in(r.cluster), boundRole.in(r.cluster)
		setField(fresh, "view", "roleRef", "name")
		// Nothing generates the new one.
		r.cluster.Before("create "+requests, func() error {
			if r.role() == "" {
				return kubetest.ErrUnavailable
			}
			return nil
		})
		lower()
		if pass(5 * time.Second); r.role() != "" {
			r.Fatalf("the role is %q, want the binding gone", r.role())
		}
		r.wantResult(admissionv1.Create, stale, controllertest.Refused)
		r.wantResult(admissionv1.Create, fresh, controllertest.Allowed)
		pass(10 * time.Second)
		if refusal := r.server.gate.Review(r.Context(), controllertest.Review(r.T, admissionv1.Create, stale)); refusal != "" {
			r.Errorf("other contents are still refused, so an object that a webhook mutates would never come back: %s", refusal)
		}
	})
}
