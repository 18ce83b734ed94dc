package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// These tests remove a cause long after it arose, with no sweep to help.

const afterAFix = 10 * time.Second

// reviews gives every access review the same answer.
type reviews struct {
	http.RoundTripper
	allowed atomic.Bool
	asked   atomic.Int32
}

func (r *rig) denyAll() *reviews {
	answers := &reviews{RoundTripper: r.transport}
	r.transport, r.options.SweepInterval = answers, time.Hour
	return answers
}

func (a *reviews) RoundTrip(req *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(req.URL.Path, "subjectaccessreviews") {
		return a.RoundTripper.RoundTrip(req)
	}
	if strings.HasSuffix(req.URL.Path, "/subjectaccessreviews") {
		a.asked.Add(1)
	}
	body := fmt.Sprintf(`{"status": {"allowed": %t}}`, a.allowed.Load())
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestAGrantToKyvernoShowsAtOnceWithoutItsOldError(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		answers := r.denyAll()
		r.start(kubetest.Policy{Name: "p"})
		fail := func(name, message string) {
			request := kubetest.Parse(`{kind: UpdateRequest, metadata: {namespace: kyverno, name: %s}, spec: {requestType: cel-generate, policy: p, ruleContext: [{trigger: {uid: %q}}]}}`,
				name, r.cluster.Get(accounts, "a/x").GetUID())
			if err := unstructured.SetNestedStringMap(request.Object, map[string]string{"state": "Failed", "message": message}, "status"); err != nil {
				r.Fatal(err)
			}
			r.cluster.Apply(request)
			r.cluster.Delete(requests, "kyverno/"+name)
			pass(afterAFix)
		}
		fail("first", "configmaps is forbidden")
		r.wantFindings(r.server.Status().Sweep.Missing, "p-x report KyvernoNotPermitted")
		answers.allowed.Store(true)
		pass(afterAFix)
		r.wantFindings(r.server.Status().Sweep.Missing, "p-x backfill OlderThanPolicy")
		fail("second", "exceeded quota")
		r.wantFindings(r.server.Status().Sweep.Missing, "p-x backfill RequestFailed")
	})
}

func TestACauseInEveryNamespaceCostsFewCalls(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		for i := range 100 {
			r.cluster.Apply(kubetest.Plain("Namespace", fmt.Sprint("n", i)))
			r.cluster.Apply(kubetest.Plain("ServiceAccount", fmt.Sprint("n", i, "/x"), "p=on"))
		}
		answers := r.denyAll()
		r.start(kubetest.Policy{Name: "p"})
		pass(afterAFix)
		answers.asked.Store(0)
		if pass(time.Minute); answers.asked.Load() == 0 || answers.asked.Load() > 180 {
			r.Errorf("it asked %d times in a minute", answers.asked.Load())
		}
	})
}

func TestAFailedBackfillIsTriedAgainWhenItsCauseHasGone(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		answers := r.denyAll()
		r.cluster.Delete(accounts, "a/x")
		r.kyverno(func(trigger string, deletes bool) {
			if answers.allowed.Load() {
				r.obediently(trigger, deletes)
			}
		})
		r.start(backfilled)
		r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/x", "p=on"))
		pass(5 * time.Minute)
		r.wantRecords("Witnessed Failed Unrepairable")
		answers.allowed.Store(true)
		pass(afterAFix)
		r.wantRecords("Witnessed Done Restored")
	})
}

func TestASourceThatMayNotBeWatchedIsNoticed(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		r.options.SweepInterval = time.Hour
		r.cluster.Fail("(list|watch) secrets", kubetest.ErrForbidden)
		r.start(kubetest.Policy{Name: "p", Data: "{'from': dyn(resource.Get('v1', 'secrets', 'a', 'source')).metadata.name}"})
		pass(time.Minute)
		r.wantFindings(r.server.Status().Sweep.Missing, "p-x report SourceMissing")
		r.cluster.Apply(kubetest.Plain("Secret", "a/source"))
		pass(2 * afterAFix)
		r.wantFindings(r.server.Status().Sweep.Missing, "p-x backfill OlderThanPolicy")
	})
}

func TestADeniedDeletionIsTriedAgainWhenThePermissionIsGranted(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		denied := apierrors.NewForbidden(schema.GroupResource{Resource: configMaps}, "p-x", errors.New(`User "reaper" cannot delete resource "configmaps"`))
		answers, lift := r.denyAll(), r.cluster.Fail("delete "+configMaps, denied)
		r.generated("x", "p=on")
		r.kyverno(func(string, bool) {})
		r.start(kubetest.Policy{Name: "p"})
		go r.server.keepInspecting(r.Context())
		r.server.inspectAll()
		r.revoke("x")
		pass(4 * time.Minute)
		r.wantRecords("Witnessed Failed PermissionDenied")
		lift()
		answers.allowed.Store(true)
		pass(afterAFix)
		r.wantCount(configMaps, 0)
	})
}
