package dashboard

import (
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestEachGapIsListedWithItsCommandAndNoPageIsAnAllClear(t *testing.T) {
	s := sample()
	s.status.Sweep.Orphans, s.status.Sweep.Undecided = nil, nil
	s.status.Sweep.Gaps = report.Gaps{
		Missing:   []report.Finding{finding("m", "pull", report.Backfill, v1alpha1.OlderThanPolicy)},
		Unadopted: []report.Finding{finding("u", "pull", report.Adopt, v1alpha1.Unlabelled)},
		Leftovers: []report.Finding{finding("l", "old", report.Prune, v1alpha1.ClusterPolicyGone)},
	}
	for path, command := range map[string]string{
		"/missing":   "gpol-reaper backfill --policy pull configmap/settings -n m --reaper-namespace reaper",
		"/unadopted": "gpol-reaper adopt --policy pull configmap/settings -n u --reaper-namespace reaper --backup pull-$(date +%s).yaml",
		"/leftovers": "gpol-reaper prune --policy old --reaper-namespace reaper --backup old-$(date +%s).yaml",
	} {
		if rows := getJSON[list[findingRow]](t, s.handler(), path).Items; len(rows) != 1 || rows[0].Command != command {
			t.Errorf("%s has %+v", path, rows)
		}
		for page, want := range map[string]string{path: strings.ReplaceAll(command, "+", "&#43;"), "/": `href="` + path + `">1 `, "/orphans": `href="` + path + `">1 `} {
			if !strings.Contains(get(s.handler(), page).Body.String(), want) {
				t.Errorf("%s lacks %q", page, want)
			}
		}
	}
}
