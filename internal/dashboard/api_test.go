package dashboard

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestListsFilterSortAndPage(t *testing.T) {
	h := sample().handler()
	for path, want := range map[string]string{
		"/cleanups":                          "first second held repair failed withdrawn unjudged",
		"/cleanups?q=&phase=":                "first second held repair failed withdrawn unjudged",
		"/cleanups?phase=Pending":            "unjudged",
		"/cleanups?phase=Done&policy=pull":   "first second",
		"/cleanups?reason=DownstreamLost":    "repair",
		"/cleanups?reason=ProtectedKind":     "held",
		"/cleanups?q=aLICE+pull":             "first",
		"/cleanups?q=alice+quota":            "",
		"/cleanups?q=ns-unjudged/settings":   "unjudged",
		"/cleanups?q=.*":                     "",
		"/cleanups?perPage=3&page=2":         "repair failed withdrawn",
		"/cleanups?perPage=3&page=3":         "unjudged",
		"/cleanups?perPage=3&page=4":         "",
		"/update-requests":                   "ur-batch:first ur-batch:second ur-repair:repair ur-late:failed",
		"/update-requests?q=ur-batch":        "ur-batch:first ur-batch:second",
		"/update-requests?type=generate":     "ur-repair:repair",
		"/update-requests?state=TimedOut":    "ur-late:failed",
		"/update-requests?policy=quota":      "ur-repair:repair ur-late:failed",
		"/update-requests?policy=team/quota": "",
		"/orphans":                           "hold:b keep:a undecided:c",
		"/orphans?action=keep":               "keep:a",
		"/orphans?action=undecided":          "undecided:c",
		"/orphans?policy=gone":               "keep:a",
		"/orphans?q=protectedkind":           "hold:b",
		"/policies":                          "quota pull team:pull",
		"/policies?policy=team/pull":         "team:pull",
		"/policies?cleaning=automatic&q=pul": "pull",
	} {
		var got []string
		for _, row := range getJSON[list[struct {
			Namespace, Name, Cleanup, Action string
			Downstream                       v1alpha1.ObjectRef
		}]](t, h, path).Items {
			if row.Cleanup != "" {
				row.Namespace = ""
			}
			parts := []string{row.Namespace, row.Name, row.Cleanup, row.Action, row.Downstream.Namespace}
			got = append(got, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ":"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s lists %q, want %q", path, got, want)
		}
	}
}

func TestUpdateRequestJSON(t *testing.T) {
	got := getJSON[map[string]any](t, sample().handler(), "/update-requests?perPage=1")
	delete(got["items"].([]any)[0].(map[string]any), "createdAt")
	want := map[string]any{
		"total": 4.0, "page": 1.0, "pages": 4.0, "perPage": 1.0,
		"items": []any{map[string]any{
			"namespace": "kyverno", "name": "ur-batch", "cleanup": "first", "policy": "pull",
			"trigger":  map[string]any{"apiVersion": "v1", "kind": "Namespace", "name": "ns-first", "uid": "1234"},
			"triggers": 2.0, "type": "delete", "deleteDownstream": true, "synchronize": true, "state": "Completed", "seconds": 0.08,
		}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("scripts depend on these names (-want +got):\n%s", diff)
	}
}

func TestDetailRebuildsTheRequest(t *testing.T) {
	h := sample().handler()
	for name, wants := range map[string][]string{
		"second": {"name: ur-batch", "namespace: kyverno", "policy: pull", "- deleteDownstream: true", "synchronize: true", "name: ns-second"},
		"repair": {"name: ur-repair", "- deleteDownstream: false", "synchronize: false"},
	} {
		text := getJSON[detail](t, h, "/cleanups/"+name).UpdateRequests[0].YAML
		for _, want := range wants {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q:\n%s", name, want, text)
			}
		}
	}
}

func TestJSONHasNoNulls(t *testing.T) {
	for _, source := range []fixed{{}, sample()} {
		for _, path := range append([]string{"/overview", "/cleanups/unjudged"}, lists...) {
			if body := get(source.handler(), apiPrefix+path).Body.String(); strings.Contains(body, "null") {
				t.Errorf("%s:\n%s", path, body)
			}
		}
	}
}

func TestBadQueriesNameTheCause(t *testing.T) {
	h := sample().handler()
	for path, want := range map[string]string{
		"/cleanups?page=0":                         `page must be a number from 1 to 1000000, not \"0\"`,
		"/cleanups?page=99999999999999999999":      "page must be a number",
		"/orphans?perPage=1001":                    "perPage must be a number from 1 to 1000",
		"/cleanups/held?page=x":                    "page must be a number",
		"/update-requests?state=done":              "state must be one of Pending, Completed",
		"/update-requests?polcy=a":                 `no parameter \"polcy\"; this route takes q, policy, type`,
		"/cleanups?phase=Done&phase=Held":          "phase is given more than once",
		"/cleanups?q=%zz":                          "malformed",
		"/overview?range=2h":                       "range must be one of 1h, 24h, 7d",
		"/policies?q=" + strings.Repeat("x", 3000): "longer than 2048 bytes",
	} {
		if response := get(h, apiPrefix+path); response.Code != http.StatusBadRequest || !strings.Contains(response.Body.String(), want) {
			t.Errorf("%.50s: status %d, %s; want 400 with %q", path, response.Code, response.Body, want)
		}
	}
}
