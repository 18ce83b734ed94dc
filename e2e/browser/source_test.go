package browser_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/dashboard"
)

// site is the dashboard over data that a test sets, with no cluster.
type site struct {
	URL string
	// down makes it hang up on every request for a page. The browser fetches the icon when it likes.
	down atomic.Bool

	mu       sync.Mutex
	cleanups []*api.Cleanup
	status   report.Status
}

func (s *site) Cleanups() []*api.Cleanup {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cleanups
}

func (s *site) Status() report.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

func (s *site) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func startSite(t *testing.T) *site {
	s := &site{cleanups: someCleanups(), status: someStatus()}
	server := httptest.NewUnstartedServer(nil)
	pages := dashboard.New(dashboard.Options{Source: s, Namespace: "gpol-reaper", Addr: server.Listener.Addr(), Version: "v1.2.3", Log: slog.New(slog.DiscardHandler)})
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() && !strings.HasPrefix(r.URL.Path, "/static/") {
			panic(http.ErrAbortHandler)
		}
		pages.ServeHTTP(w, r)
	})
	server.Start()
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func object(kind, namespace, name string) api.ObjectRef {
	return api.ObjectRef{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name, UID: types.UID(namespace + "-" + name)}
}

// someCleanups are named after their namespaces, team-0 to team-5.
func someCleanups() (all []*api.Cleanup) {
	for i, row := range []struct {
		policy  string
		phase   api.Phase
		reason  api.Reason
		outcome api.Outcome
	}{
		{"storage", api.Held, api.ConfirmRequired, api.OutcomeHeld},
		{"settings", api.Done, api.TriggerUnmatched, api.OutcomeDeleted},
		{"settings", api.Failed, api.DeleteRefused, api.OutcomeFailed},
		{"settings", api.Withdrawn, api.Wanted, api.OutcomeKept},
		{"storage", api.Done, api.Restored, api.OutcomeRestored},
		{"storage", api.Kept, "", api.OutcomeKept},
	} {
		team, at := fmt.Sprint("team-", i), metav1.NewMicroTime(time.Now().Add(-time.Duration(i)*time.Minute))
		c := &api.Cleanup{
			ObjectMeta: metav1.ObjectMeta{Name: team},
			Spec:       api.CleanupSpec{Policy: api.PolicyRef{Name: row.policy}, Trigger: object("Namespace", "", team), Reason: api.MatchLost, Evidence: api.Witnessed, ChangedAt: at},
			Status: api.CleanupStatus{
				Phase: row.phase, Reason: row.reason, Message: "what became of " + team, Timeline: []api.Step{{At: at, Message: "Judged"}},
				Downstreams: []api.DownstreamStatus{
					{ObjectRef: object("ConfigMap", team, "settings"), Outcome: row.outcome, Reason: row.reason},
					{ObjectRef: object("PersistentVolumeClaim", team, "data"), Outcome: row.outcome, Reason: row.reason, Protected: true},
				},
			},
		}
		switch row.outcome {
		case api.OutcomeDeleted, api.OutcomeFailed:
			c.Spec.ChangedBy = "alice"
			c.Status.UpdateRequests = []api.UpdateRequest{{Name: "ur-" + team, Namespace: "kyverno", Trigger: c.Spec.Trigger, DeleteDownstream: true, State: "Completed", CreatedAt: at}}
		case api.OutcomeRestored:
			c.Spec.Reason = api.DownstreamLost
			c.Status.UpdateRequests = []api.UpdateRequest{{Name: "ur-" + team, Namespace: "kyverno", Trigger: c.Spec.Trigger, State: "Pending", CreatedAt: at}}
		}
		if row.phase == api.Kept {
			c.Spec.Reason, c.Spec.Keep, c.Status = api.KeepRequested, &api.Keep{Object: object("PersistentVolumeClaim", team, "data")}, api.CleanupStatus{Phase: api.Kept}
		}
		all = append(all, c)
	}
	return all
}

// someStatus has team-0, team-1 and team-2 in every list, under two policies.
func someStatus() report.Status {
	findings := func(reason api.Reason, actions ...string) (all []report.Finding) {
		for i, policy := range []string{"storage", "settings", "settings"} {
			team := fmt.Sprint("team-", i)
			all = append(all, report.Finding{
				Policy: api.PolicyRef{Name: policy}, Trigger: object("Namespace", "", team), Downstream: object("ConfigMap", team, "extra"),
				Action: actions[i%len(actions)], Reason: reason, Message: "what was found in " + team,
			})
		}
		return all
	}
	drifted := findings(api.ReportOnly, "report", "repair")
	for i := range drifted {
		drifted[i].Fields = []string{"data.mode", `spec["<marquee>` + strings.Repeat("x", 200) + `"]`}
	}
	return report.Status{
		Mode:   "enforce",
		Health: report.Health{Connected: true, Synced: true, Leader: "replica-a", AsOf: time.Now()},
		Policies: []report.Policy{
			{Name: "settings", Cleaning: report.Automatic, Why: []string{"Used by team-1."}, TriggerResources: []string{"namespaces"}, Triggers: 2, Downstreams: 4, Drift: "repair"},
			{Name: "storage", Cleaning: report.OnApproval, MissingPermissions: []report.Permission{{Resource: "persistentvolumeclaims", Verbs: []string{"delete"}}}},
			{Name: "tokens", Cleaning: report.CleaningUnknown, Unseen: []string{"secrets"}},
		},
		Sweep: report.Sweep{
			FinishedAt: time.Now(), Downstreams: 12, Drifted: drifted, Orphans: findings(api.NotSynchronized, "hold", "keep"),
			Unseen: []report.Unseen{{Resource: "widgets.example.com", Error: "forbidden"}},
			Gaps: report.Gaps{
				Missing: findings(api.OlderThanPolicy, report.Backfill), Unadopted: findings(api.Unlabelled, report.Adopt), Leftovers: findings(api.ClusterPolicyGone, report.Prune),
			},
		},
	}
}
