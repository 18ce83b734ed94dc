package dashboard

import (
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestEveryLinkLeadsToAPageOfOurs(t *testing.T) {
	source := sample()
	before := fixed{status: sample().status}
	for _, c := range source.cleanups {
		before.cleanups = append(before.cleanups, c.DeepCopy())
	}
	before.status.Sweep.FinishedAt = source.status.Sweep.FinishedAt

	h, links := source.handler(), regexp.MustCompile(`(?:href|src)="([^"#]+)"`)
	queue := []string{"/", "/cleanups?perPage=2"}
	for i := 0; i < len(queue); i++ {
		response := get(h, queue[i])
		if !strings.HasPrefix(queue[i], "/") || response.Code != http.StatusOK {
			t.Fatalf("%s: status %d: %s", queue[i], response.Code, response.Body)
		}
		for _, m := range links.FindAllStringSubmatch(response.Body.String(), -1) {
			if link := html.UnescapeString(m[1]); !slices.Contains(queue, link) {
				queue = append(queue, link)
			}
		}
	}
	for _, want := range []string{"/cleanups/unjudged", "/cleanups?page=4&perPage=2", "/api/v1/overview?range=7d", "/static/live.js"} {
		if !slices.Contains(queue, want) {
			t.Errorf("no link leads to %s", want)
		}
	}
	if diff := cmp.Diff(before, source, cmp.AllowUnexported(fixed{})); diff != "" {
		t.Errorf("the pages changed shared objects:\n%s", diff)
	}
}

func TestPagesSay(t *testing.T) {
	swept := fixed{status: report.Status{Mode: "observe", Health: healthy, Policies: sample().status.Policies, Sweep: report.Sweep{FinishedAt: sample().status.Sweep.FinishedAt}}}
	empty := fixed{status: report.Status{Health: healthy}}
	for _, c := range []struct {
		source     fixed
		path, want string
		code       int
	}{
		{empty, "/", "gpol-reaper check policy.yaml", 200},
		{empty, "/policies", "No policies yet", 200},
		{fixed{}, "/orphans", "The first sweep has not finished", 200},
		{empty, "/update-requests", "No UpdateRequests yet", 200},
		{swept, "/", "removing its opt-in label", 200},
		{swept, "/orphans", "No orphans", 200},
		{swept, "/cleanups", "Observe mode.", 200},
		{sample(), "/", "gpol-reaper approve held -n reaper", 200},
		{sample(), "/policies", `- {apiGroups: [""], resources: ["configmaps"], verbs: [delete]}`, 200},
		{sample(), "/policies?policy=gone", "There is no policy named gone", 200},
		{sample(), "/orphans", "<code>secrets</code>: forbidden", 200},
		{sample(), "/update-requests", "batch of 2", 200},
		{sample(), "/update-requests", "80 ms", 200},
		{sample(), "/cleanups/repair", "This is a repair", 200},
		{sample(), "/cleanups?q=nothing&utm_source=chat", "matches these filters", 200},
		{sample(), "/cleanups/held?page=9", "past the end", 200},
		{sample(), "/cleanups?page=9&phase=Done", `href="/cleanups?page=1&phase=Done">Go to the last page`, 200},
		{sample(), "/nothing", `<nav aria-label="Sections">`, 404},
		{sample(), "/static/nothing.js", "/static/theme.js", 404},
		{sample(), "/cleanups?page=9", "past the end", 200},
		{sample(), "/cleanups?phase=x", "phase must be one of", 400},
		{sample(), "/cleanups/expired", "Finished ones expire", 404},
		{sample(), "/api/v1/nothing", `"error": "There is nothing`, 404},
	} {
		response := get(c.source.handler(), c.path)
		if response.Code != c.code || !strings.Contains(html.UnescapeString(response.Body.String()), c.want) {
			t.Errorf("%s: status %d, want %d with %q:\n%s", c.path, response.Code, c.code, c.want, response.Body)
		}
	}
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `"'><marquee>`
	ref := v1alpha1.ObjectRef{APIVersion: markup, Kind: markup, Namespace: markup, Name: markup}
	c := requested(record("c", markup, 0, v1alpha1.Failed, markup), markup, markup, 2)
	c.Spec.Trigger, c.Spec.ChangedBy, c.Spec.Message, c.Spec.Reason = ref, markup, markup, markup
	c.Spec.Turned = &v1alpha1.Clause{Field: markup, Name: markup, Expression: markup}
	c.Status.Message, c.Status.Timeline[0].Message, c.Status.Downstreams[0].ObjectRef = markup, markup, ref
	texts := []string{markup}
	h := fixed{[]*v1alpha1.Cleanup{c}, report.Status{
		Policies: []report.Policy{{Name: markup, Why: texts, Errors: texts, TriggerResources: texts, MissingPermissions: []report.Permission{{Verbs: texts}}}},
		Health:   report.Health{Problems: []report.Problem{{Message: markup, Remedy: "`" + markup}}},
		Sweep: report.Sweep{
			Orphans: []report.Finding{{Trigger: ref, Downstream: ref, Action: "hold", Message: markup, Remedy: "`" + markup + "`" + markup}},
			Unseen:  []report.Unseen{{Resource: markup, Needed: true, Error: markup}, {Resource: markup}},
		},
	}}.handler()
	const escaped = "%22%27%3E%3Cmarquee%3E"
	for _, path := range append([]string{"/", "/cleanups/c", "/cleanups/" + escaped, "/orphans?q=" + escaped, "/policies?policy=x" + escaped}, lists...) {
		if body := get(h, path).Body.String(); strings.Contains(body, "<marquee") || !strings.Contains(body, "&lt;marquee&gt;") {
			t.Errorf("%s:\n%s", path, body)
		}
	}
}
