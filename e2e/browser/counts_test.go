package browser_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/audit"
)

// counts are by "LIST POLICY REASON". An orphan has its action for a reason, as in the metrics.
// What was not checked is under "unchecked LIST REASON".
type counts map[string]int

func (c counts) add(list, policy, action, reason string, n int) {
	if list == "orphans" {
		reason = action
	}
	c[list+" "+policy+" "+reason] += n
}

func (c counts) addUnchecked(all []report.Unchecked) {
	for _, u := range all {
		for _, list := range u.Lists {
			c.add("unchecked", string(list), "", u.Reason, u.Count)
		}
	}
}

// roughly leaves out how many kinds were not searched. One that an earlier step has opened to the server
// stays among those until the hourly search, which errs on the careful side.
func (c counts) roughly() counts {
	const key = "unchecked leftovers " + report.Unsearched
	rough := maps.Clone(c)
	rough[key] = min(1, c[key])
	return rough
}

func (c counts) only(keep func(words []string) bool) counts {
	kept := maps.Clone(c)
	maps.DeleteFunc(kept, func(key string, _ int) bool { return !keep(strings.Fields(key)) })
	return kept
}

func (c counts) total(list string) (sum int) {
	for _, n := range c.only(func(words []string) bool { return words[0] == list }) {
		sum += n
	}
	return sum
}

func dashboardCounts(t *testing.T, url string) counts {
	type page struct {
		Items     []struct{ Policy, Action, Reason string }
		Unchecked []report.Unchecked
	}
	found := counts{}
	for _, list := range []string{"orphans", "drifted", "missing", "unadopted", "leftovers"} {
		for _, row := range getJSON[page](t, url+"/api/v1/"+list+"?perPage=1000").Items {
			if row.Action == "undecided" {
				found.add("undecided", row.Policy, "", row.Reason, 1)
			} else {
				found.add(list, row.Policy, row.Action, row.Reason, 1)
			}
		}
	}
	found.addUnchecked(getJSON[page](t, url+"/api/v1/overview").Unchecked)
	return found
}

var (
	gaugeLine = regexp.MustCompile(`(?m)^gpol_reaper_(orphans|drifted|missing|unadopted|leftovers|undecided|unchecked)(?:_downstreams)?\{(.*)\} (\d+)$`)
	labelPair = regexp.MustCompile(`(\w+)="([^"]*)"`)
)

func metricCounts(t *testing.T, url string) counts {
	_, text := fetch(t, url+"/metrics")
	found := counts{}
	for _, line := range gaugeLine.FindAllStringSubmatch(text, -1) {
		labels := map[string]string{}
		for _, pair := range labelPair.FindAllStringSubmatch(line[2], -1) {
			labels[pair[1]] = pair[2]
		}
		n, err := strconv.Atoi(line[3])
		must(t, err)
		found.add(line[1], labels["policy"]+labels["findings"], labels["action"], labels["reason"], n)
	}
	return found
}

// auditCounts runs audit with the server's rights, so that the same kinds are closed to both.
func auditCounts(t *testing.T, kubeconfig string) counts {
	out, err := exec.CommandContext(t.Context(), cluster.Binary(), "audit", "-o=json", "--kubeconfig="+kubeconfig).Output()
	var r audit.Report
	if parsed := json.Unmarshal(out, &r); parsed != nil {
		t.Fatal(errors.Join(err, parsed))
	}
	found := counts{}
	for list, findings := range map[string][]report.Finding{
		"orphans": r.Orphans, "drifted": r.Drifted, "missing": r.Missing, "unadopted": r.Unadopted, "leftovers": r.Leftovers, "undecided": r.Undecided,
	} {
		for _, f := range findings {
			found.add(list, f.Policy.String(), f.Action, string(f.Reason), 1)
		}
	}
	found.addUnchecked(r.Unchecked)
	return found
}

func reportCounts(t *testing.T, c *cluster.Cluster) counts {
	list, err := c.Dynamic.Resource(schema.GroupVersionResource{Group: "wgpolicyk8s.io", Version: "v1alpha2", Resource: "policyreports"}).
		List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=gpol-reaper"})
	must(t, err)
	text, err := list.MarshalJSON()
	must(t, err)
	var reports struct {
		Items []struct {
			Results []struct {
				Policy, Rule, Result string
				Properties           struct{ Action, Reason string }
			}
		}
	}
	must(t, json.Unmarshal(text, &reports))
	found := counts{}
	for _, item := range reports.Items {
		for _, r := range item.Results {
			if r.Result == "pass" {
				t.Errorf("a report cannot say what was not checked, so it must call nothing a pass: %+v", r)
			} else if r.Rule == "orphan" || r.Rule == "held" {
				r.Rule = "orphans"
			}
			found.add(r.Rule, r.Policy, r.Properties.Action, r.Properties.Reason, 1)
		}
	}
	return found
}

// reported is the rule for a tenant's report. It leaves out what only an operator can act on: leftovers, undecided objects
// and what was not checked. An orphan that is due for deletion appears only after two minutes, so that is not compared.
// If its deletion fails, a report calls the action failed.
func reported(words []string) bool {
	return !slices.Contains([]string{"leftovers", "undecided", "unchecked"}, words[0]) && (words[0] != "orphans" || (words[2] != "delete" && words[2] != "failed"))
}

func differs(what string, want, got counts) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}
