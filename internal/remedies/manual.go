package remedies

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const preface = "# Reasons\n\n<!-- Written by `go test ./internal/remedies -update`. -->\n\n```sh\ngpol-reaper explain rolebinding/contractors -n blog\n```\n\n" +
	"This gives one of the reasons below, as do `audit`, the dashboard and a Cleanup's `status.reason`. The commands and the dashboard print the remedy too,\n" +
	"with your own names in place of the words in capitals, so that you can copy it. In JSON, a finding has it in `remedy` and in `steps`.\n"

// example is a finding with capitals for names.
func example(state State, reason api.Reason) problem {
	object := api.ObjectRef{Kind: "kind", Namespace: "NAMESPACE", Name: "NAME", UID: "uid"}
	c := &api.Cleanup{
		ObjectMeta: metav1.ObjectMeta{Name: "CLEANUP"}, Spec: api.CleanupSpec{Policy: api.PolicyRef{Name: "POLICY"}},
		Status: api.CleanupStatus{Downstreams: []api.DownstreamStatus{{ObjectRef: object, Outcome: api.OutcomeHeld}}},
	}
	return problem{NewAdvisor(Site{Namespace: usualNamespace, Cleanups: []*api.Cleanup{c}}), report.Finding{
		Policy: c.Spec.Policy, Trigger: api.ObjectRef{Kind: "kind", Name: "TRIGGER"}, Downstream: object, Reason: reason, Message: "forbidden",
		Particulars: report.Particulars{
			KeptBy: report.KeptBy{Object: true, Record: true}, ClusterPolicy: api.PolicyRef{Name: "OLD"},
			Resource: schema.GroupResource{Resource: "RESOURCE"}, Source: object,
		},
	}, state, c}
}

// Manual is the text of docs/reasons.md.
func Manual() string {
	var page strings.Builder
	page.WriteString(preface)
	for _, s := range table {
		fmt.Fprintf(&page, "\n## %s\n\n", s.title)
		if s.intro != "" {
			fmt.Fprintf(&page, "%s\n\n", s.intro)
		}
		page.WriteString("| Reason and meaning | What to do |\n|---|---|\n")
		for _, r := range s.rows {
			var causes []string
			for _, c := range r.causes {
				causes = append(causes, fmt.Sprintf("**`%s`**: %s", c.reason, c.text))
			}
			remedy := example(s.state, r.causes[0].reason).remedy()
			if s.intro != "" {
				// The section says that once.
				remedy = remedy.Chosen()
			}
			text := strings.NewReplacer("kind/", "KIND/", "|", `\|`).Replace(remedy.String())
			fmt.Fprintf(&page, "| %s | %s |\n", strings.Join(causes, "<br>"), regexp.MustCompile(`--shown \w+`).ReplaceAllString(text, "--shown DIGEST"))
		}
	}
	return page.String()
}

// Runnable returns the reasons whose remedy has a command that changes something. A test must run each of those.
func Runnable() (all []api.Reason) {
	for _, s := range table {
		for _, r := range s.rows {
			for _, c := range r.causes {
				if slices.ContainsFunc(example(s.state, c.reason).remedy(), report.Step.Changes) {
					all = append(all, c.reason)
				}
			}
		}
	}
	return all
}
