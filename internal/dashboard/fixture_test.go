package dashboard

import (
	"encoding/json"
	"html"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

var (
	loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8090}
	healthy  = report.Health{Connected: true, Synced: true, Leader: "replica-a", AsOf: time.Now()}
	lists    = []string{"/cleanups", "/update-requests", "/orphans", "/drifted", "/policies"}
)

type fixed struct {
	cleanups []*v1alpha1.Cleanup
	status   report.Status
}

func (f fixed) Cleanups() []*v1alpha1.Cleanup { return f.cleanups }
func (f fixed) Status() report.Status         { return f.status }

func (f fixed) handler() http.Handler {
	return New(Options{Source: f, Namespace: "reaper", Addr: loopback, Version: "v1.2.3", Log: slog.New(slog.DiscardHandler)})
}

func get(h http.Handler, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "http://localhost:8090"+path, nil))
	return response
}

func getJSON[T any](t *testing.T, h http.Handler, path string) (value T) {
	t.Helper()
	response := get(h, apiPrefix+path)
	if err := json.Unmarshal(response.Body.Bytes(), &value); err != nil || response.Code != http.StatusOK {
		t.Fatalf("GET %s: status %d, %v: %s", path, response.Code, err, response.Body)
	}
	return value
}

func configMap(namespace string) v1alpha1.ObjectRef {
	return v1alpha1.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: "settings", UID: types.UID("uid-" + namespace)}
}

// record returns the Cleanup NAME of the Namespace ns-NAME, with one ConfigMap.
func record(name, policy string, age time.Duration, phase v1alpha1.Phase, reason v1alpha1.Reason) *v1alpha1.Cleanup {
	at := metav1.NewMicroTime(time.Now().Add(-age))
	outcome := map[v1alpha1.Phase]v1alpha1.Outcome{
		v1alpha1.Done: v1alpha1.OutcomeDeleted, v1alpha1.Held: v1alpha1.OutcomeHeld, v1alpha1.Failed: v1alpha1.OutcomeFailed,
		v1alpha1.Withdrawn: v1alpha1.OutcomeKept, v1alpha1.Pending: v1alpha1.OutcomePending,
	}[phase]
	return &v1alpha1.Cleanup{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.CleanupSpec{
			Policy:  v1alpha1.PolicyRef{Name: policy},
			Trigger: v1alpha1.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: "ns-" + name, UID: "1234"},
			Reason:  v1alpha1.MatchLost, Evidence: v1alpha1.Witnessed, ChangedAt: at,
		},
		Status: v1alpha1.CleanupStatus{
			Phase: phase, Reason: reason,
			Downstreams: []v1alpha1.DownstreamStatus{{ObjectRef: configMap("ns-" + name), Outcome: outcome, Reason: reason}},
			Timeline:    []v1alpha1.Step{{At: at, Message: "noticed"}},
		},
	}
}

// requested adds an UpdateRequest that took 80 ms.
func requested(c *v1alpha1.Cleanup, name, state string, triggers int32) *v1alpha1.Cleanup {
	c.Status.UpdateRequests = append(c.Status.UpdateRequests, v1alpha1.UpdateRequest{
		Namespace: "kyverno", Name: name, DeleteDownstream: !c.IsRepair(), Synchronize: !c.IsRepair(),
		Trigger: c.Spec.Trigger, Triggers: triggers, State: state,
		CreatedAt: c.Spec.ChangedAt, FinishedAt: new(metav1.NewMicroTime(c.Spec.ChangedAt.Add(80 * time.Millisecond))),
	})
	return c
}

func finding(namespace, policy, action string, reason v1alpha1.Reason) report.Finding {
	return report.Finding{Policy: v1alpha1.PolicyRef{Name: policy}, Downstream: configMap(namespace), Action: action, Reason: reason}
}

// sample has one of everything, in no order.
func sample() fixed {
	repair := record("repair", "quota", 4*time.Minute, v1alpha1.Done, v1alpha1.Restored)
	repair.Spec.Reason, repair.Status.Downstreams[0].Outcome = v1alpha1.DownstreamLost, v1alpha1.OutcomeRestored
	first := record("first", "pull", time.Minute, v1alpha1.Done, "")
	first.Spec.ChangedBy = "Alice"
	unjudged := record("unjudged", "pull", 7*time.Minute, "", "")
	unjudged.Spec.Downstreams, unjudged.Status = []v1alpha1.ObjectRef{configMap("ns-unjudged")}, v1alpha1.CleanupStatus{}
	return fixed{
		cleanups: []*v1alpha1.Cleanup{
			record("held", "quota", 3*time.Minute, v1alpha1.Held, v1alpha1.ProtectedKind),
			requested(record("second", "pull", 2*time.Minute, v1alpha1.Done, ""), "ur-batch", "Completed", 2),
			record("withdrawn", "pull", 6*time.Minute, v1alpha1.Withdrawn, v1alpha1.NeverLanded),
			requested(first, "ur-batch", "Completed", 2),
			requested(record("failed", "quota", 5*time.Minute, v1alpha1.Failed, v1alpha1.PermissionDenied), "ur-late", "TimedOut", 1),
			requested(repair, "ur-repair", "Completed", 1),
			unjudged,
		},
		status: report.Status{
			Mode: "enforce", Health: healthy,
			Policies: []report.Policy{
				{Name: "pull", Cleaning: report.Automatic},
				{Namespace: "team", Name: "pull", Cleaning: report.Never},
				{Name: "quota", Cleaning: report.OnApproval, MissingPermissions: []report.Permission{{Resource: "configmaps", Verbs: []string{"delete"}}}},
			},
			Sweep: report.Sweep{
				FinishedAt: time.Now(), Downstreams: 40,
				Orphans:   []report.Finding{finding("a", "gone", "keep", v1alpha1.PolicyGone), finding("b", "quota", "hold", v1alpha1.ProtectedKind)},
				Undecided: []report.Finding{finding("c", "pull", "keep", v1alpha1.VerdictUnknown)},
				Unseen:    []report.Unseen{{Resource: "widgets.example.com", Error: "forbidden"}, {Resource: "secrets", Needed: true, Error: "forbidden"}},
			},
		},
	}
}

// only is a healthy server with these Cleanups.
func only(cleanups ...*v1alpha1.Cleanup) fixed {
	return fixed{cleanups, report.Status{Health: healthy}}
}

// digestOf is that of the ConfigMaps of these records.
func digestOf(names ...string) string {
	var objects []v1alpha1.DownstreamStatus
	for _, name := range names {
		objects = append(objects, v1alpha1.DownstreamStatus{ObjectRef: configMap("ns-" + name)})
	}
	return v1alpha1.Digest(objects)
}

var blockTag, anyTag = regexp.MustCompile(`</(p|dt|dd|td|th|small|pre|h\d)>|<small|<span class="object"`), regexp.MustCompile(`<[^>]*>`)

// visible is the text of some markup, on one line.
func visible(markup string) string {
	text := anyTag.ReplaceAllString(blockTag.ReplaceAllString(markup, " $0"), "")
	return strings.Join(strings.Fields(html.UnescapeString(text)), " ")
}

// says checks that a page shows these texts, and returns all that it shows.
func says(t *testing.T, source fixed, path string, wants ...string) string {
	t.Helper()
	text := visible(get(source.handler(), path).Body.String())
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%s lacks %q: %s", path, want, text)
		}
	}
	return text
}
