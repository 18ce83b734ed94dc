package browser_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestADeletedPolicyIsNoDeadEnd(t *testing.T) {
	s, b := startSite(t), startBrowser(t)
	s.change(func() {
		left := report.Finding{Policy: api.PolicyRef{Name: "retired"}, Downstream: object("PersistentVolumeClaim", "blog", "data"), Action: report.Prune, Reason: api.ProtectedKind}
		s.status.Sweep.Leftovers = append([]report.Finding{left}, s.status.Sweep.Leftovers...)
	})
	onlyItsRow := func() {
		t.Helper()
		b.until(t, `location.pathname + location.search === "/leftovers?policy=retired" && `+rows+`.length === 1`)
		b.sees(t, "#rows tbody th", "blog/data")
	}

	b.open(t, s.URL+"/leftovers")
	b.click(t, `#rows td[data-label="Policy"] a`)
	onlyItsRow()
	if command := b.command(t, "gpol-reaper prune"); !strings.Contains(command, "--policy retired persistentvolumeclaim/data -n blog --kinds PersistentVolumeClaim") {
		t.Errorf("the row offers %s", command)
	}

	// The deleted ones come last in the drop-down.
	b.open(t, s.URL+"/leftovers")
	b.do(t, chromedp.Focus(chromedp.CSS("select[name=policy]")), chromedp.KeyEvent(kb.End))
	onlyItsRow()

	// Other lists link to the Policies page, which has only those that exist.
	b.open(t, s.URL+"/policies?policy=retired")
	b.sees(t, "#empty", "Left over (1)")
	b.click(t, "#empty a")
	onlyItsRow()
}
