package dashboard

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

var (
	pages    = append([]string{"/", "/missing", "/unadopted", "/leftovers"}, lists...)
	allClear = regexp.MustCompile(`<h2>(No \w|None)|<strong>0</strong> <small>|(Missing|Unadopted|Left over) 0<`)
)

func TestOnlyACurrentAndCompleteStateIsAnAllClear(t *testing.T) {
	problem := []report.Problem{{Message: "Something is wrong.", Remedy: "Run `this`."}}
	for name, spoil := range map[string]func(*report.Status){
		"well":         nil,
		"disconnected": func(s *report.Status) { s.Health.Connected, s.Health.Problems = false, problem },
		"no leader":    func(s *report.Status) { s.Health.Leader, s.Health.Problems = "", problem },
		"not synced":   func(s *report.Status) { s.Health.Synced = false },
		"not swept":    func(s *report.Status) { s.Health = report.Health{Connected: true, Synced: true, Leader: "a"} },
	} {
		source := only()
		if spoil != nil {
			spoil(&source.status)
		}
		for _, path := range append(pages, "/nothing") {
			body, well := get(source.handler(), path).Body.String(), spoil == nil
			if path != "/nothing" && allClear.MatchString(body) != well {
				t.Errorf("%s, %s: all-clear %q", name, path, allClear.FindString(body))
			}
			if strings.Contains(body, `data-state="live"`) != well || strings.Contains(body, `class="alert failed"`) == well {
				t.Errorf("%s, %s: the indicator or the banner is wrong:\n%s", name, path, body)
			}
			if source.status.Health.Problems != nil && !strings.Contains(body, "<strong>Something is wrong.</strong> Run <code>this</code>.") {
				t.Errorf("%s, %s does not state the problem", name, path)
			}
		}
	}
}

func TestLoadingIsNeitherEmptyNorNotFound(t *testing.T) {
	h := fixed{status: report.Status{Health: report.Health{Loading: true}}}.handler()
	for _, path := range append(pages, "/cleanups/any", apiPrefix+"/cleanups/any", apiPrefix+"/overview", apiPrefix+"/orphans") {
		if r := get(h, path); r.Code != http.StatusServiceUnavailable || r.Header().Get("Retry-After") == "" || !strings.Contains(r.Body.String(), "Loading") {
			t.Errorf("%s: status %d, %v: %s", path, r.Code, r.Header(), r.Body)
		}
	}
	if !getJSON[report.Health](t, h, "/health").Loading {
		t.Error("/health does not say that it is loading")
	}
}

func TestJSONCarriesTheHealth(t *testing.T) {
	for _, path := range []string{"/overview", "/orphans", "/missing", "/unadopted", "/leftovers"} {
		if got := getJSON[struct{ Health report.Health }](t, sample().handler(), path).Health; got.Leader != "replica-a" || got.Problems == nil {
			t.Errorf("%s: %+v", path, got)
		}
	}
}

func TestOneResourceIsOneCard(t *testing.T) {
	source := only()
	source.status.Sweep.Unseen = []report.Unseen{{Resource: "secrets", Needed: true, Error: "forbidden"}}
	for name, verb := range map[string]string{"a": "list", "b": "list", "c": "delete"} {
		source.status.Policies = append(source.status.Policies, report.Policy{
			Name: name, Cleaning: report.CleaningUnknown, Unseen: []string{"secrets"},
			MissingPermissions: []report.Permission{{Resource: "secrets", Verbs: []string{verb}}},
		})
	}
	page := get(source.handler(), "/").Body.String()
	if n := strings.Count(page, `class="problem"`); n != 1 || allClear.MatchString(page) {
		t.Errorf("%d cards, or an all-clear:\n%s", n, page)
	}
	says(t, source, "/", "verbs: [delete, list]", "forbidden", "policies a, b, c", "gpol-reaper rbac > gpol-reaper-rbac.yaml", "kubectl create clusterrolebinding")
	says(t, source, "/policies?cleaning=unknown", "Cleaning unknown", "Downstreams unknown")

	denied := only(record("x", "a", 0, v1alpha1.Failed, v1alpha1.PermissionDenied), record("y", "b", 0, v1alpha1.Failed, v1alpha1.PermissionDenied))
	if got := getJSON[overview](t, denied.handler(), "/overview").Attention.Items; len(got) != 1 || got[0].Link() != "/cleanups?phase=Failed&reason=PermissionDenied" {
		t.Errorf("attention: %+v", got)
	}
}
