package browser_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// inSight scrolls to the end of a page, and waits for an element to be in the window still.
func (b tab) inSight(t *testing.T, selector string) {
	t.Helper()
	b.until(t, fmt.Sprintf(`(scrollTo(0, 1e6), scrollY > 100) && (box => box.height > 0 && box.top >= 0 && box.bottom <= innerHeight)(document.querySelector(%q).getBoundingClientRect())`, selector))
}

func TestAProblemStaysInSightUntilItEnds(t *testing.T) {
	t.Parallel()
	s, b := startSite(t), startBrowser(t)
	b.open(t, s.URL)
	b.sees(t, "#attention", "gpol-reaper approve")
	well := s.Status().Health
	s.change(func() {
		s.status.Health.Leader = ""
		s.status.Health.Problems = []report.Problem{{Reason: report.NoLeader, Message: "No replica leads.", Remedy: "Look at the `<b>Lease</b>`."}}
	})
	b.sees(t, "#problems", "No replica leads. Look at the <b>Lease</b>.")
	b.sees(t, "#live", "Degraded")
	b.inSight(t, "#problems .alert")
	b.until(t, `!document.body.innerText.includes("gpol-reaper approve")`)

	s.change(func() { s.status.Health = well })
	b.sees(t, "#live", "Live")
	b.until(t, `!document.querySelector("#problems .alert") && window.notReloaded`)
}

func TestAnOfflinePageAlwaysRecovers(t *testing.T) {
	t.Parallel()
	s, b := startSite(t), startBrowser(t, "net::ERR_")
	b.open(t, s.URL)
	s.down.Store(true)
	b.sees(t, "#connection", "Offline")
	b.inSight(t, "#connection")
	b.click(t, "#live")
	b.sees(t, "#live", "Offline")
	s.down.Store(false)
	b.sees(t, "#live", "Live")

	// A filter fetches even while updates are paused.
	b.open(t, s.URL+"/cleanups")
	b.click(t, "#live")
	b.sees(t, "#live", "Paused")
	s.down.Store(true)
	b.focusSearch(t)
	b.do(t, chromedp.KeyEvent("team-1"))
	b.sees(t, "#connection", "Offline")
	s.down.Store(false)
	b.showsItsAddress(t, s, "/cleanups", "?q=team-1")
	b.until(t, `document.querySelector("#connection").hidden`)
}

func TestALoadingPageBecomesWhatWasAskedFor(t *testing.T) {
	t.Parallel()
	s, b := startSite(t), startBrowser(t, "status of 503", "status of 404")
	for path, want := range map[string]string{"/cleanups/team-0": "Namespace team-0", "/cleanups/expired": "Not Found"} {
		s.change(func() { s.status.Health.Loading = true })
		b.open(t, s.URL+path)
		b.sees(t, "h1", "Loading")
		b.sees(t, "#live", "Loading")
		s.change(func() { s.status.Health.Loading = false })
		b.sees(t, "h1", want)
		b.until(t, fmt.Sprintf(`document.title.startsWith(%q) && document.querySelector("#live").innerText === "Live" && window.notReloaded`, want))
	}
}

func TestWhatIsNotThereKeepsTheFrame(t *testing.T) {
	t.Parallel()
	s, b := startSite(t), startBrowser(t, "status of 404")
	b.open(t, s.URL+"/cleanups/team-1")
	b.click(t, "#theme")
	theme := value[string](t, b, "getComputedStyle(document.body).backgroundColor")
	s.change(func() { s.cleanups = nil })
	b.sees(t, "#connection", "has expired")
	b.sees(t, "h1", "team-1")

	b.open(t, s.URL+"/nothing")
	b.until(t, fmt.Sprintf("getComputedStyle(document.body).backgroundColor === %q", theme))
	b.click(t, ".top nav a[href='/policies']")
	b.sees(t, "h1", "Policies")
}
