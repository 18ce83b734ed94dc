package browser_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/google/go-cmp/cmp"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

const (
	markedUser      = `<marquee>ops</marquee>"'&amp;`
	markedCondition = `object.metadata.labels['settings'] == 'on' && object.metadata.name != '</code></pre><marquee>'`
	rowCount        = `document.querySelectorAll("#rows tbody tr").length`
)

// TestDashboard is one visit: each step starts where the last one ended.
func TestDashboard(t *testing.T) {
	t.Parallel()
	b := startBrowser(t, "net::ERR_", "status of 503", "status of 401")
	c := startCluster(t, cluster.Versions[0], "dashboard.expose=true")
	reaper, err := c.StartReaper(t.Context(), cluster.ReaperOptions{})
	must(t, err)
	step := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}

	step("an empty cluster says what to do", func(t *testing.T) {
		b.do(t, chromedp.Navigate(reaper.DashboardURL))
		b.sees(t, "#empty", "No policies yet")
		applyPolicy(t, c, "settings", "auto", markedCondition)
		applyPolicy(t, c, "careful", "confirm", `object.metadata.labels['careful'] == 'on'`)
		optIn(t, c, "team-a", "settings")
		optIn(t, c, "team-b", "settings")
		optIn(t, c, "team-c", "careful")
		b.sees(t, "#empty", "No cleanups yet")
	})

	step("a cleanup appears without a reload, and focus stays put", func(t *testing.T) {
		b.do(t, chromedp.Navigate(reaper.DashboardURL+"/update-requests"))
		b.sees(t, "#empty", "No UpdateRequests yet")
		b.until(t, "window.notReloaded = true")
		optOut(t, c, "team-a", "settings", markedUser)
		b.sees(t, "#rows", "team-a")
		b.do(t, chromedp.Focus(chromedp.CSS("#rows tbody a")))
		optOut(t, c, "team-b", "settings", "ops")
		b.sees(t, "#rows tbody tr", "team-b")
		b.until(t, `window.notReloaded && document.activeElement.innerText === "Namespace team-a"`)
	})

	step("the keyboard filters, and the address keeps the filter", func(t *testing.T) {
		b.focusSearch(t)
		b.do(t, chromedp.KeyEvent("team-a"))
		b.until(t, rowCount+` === 1 && location.search === "?q=team-a" && window.notReloaded`)
		b.do(t, chromedp.KeyEvent(kb.Tab+kb.Tab+kb.ArrowDown))
		b.until(t, `location.search === "?q=team-a&type=delete"`)
		b.do(t, chromedp.Reload())
		b.until(t, rowCount+` === 1 && document.forms[0].q.value === "team-a" && document.forms[0].type.value === "delete"`)
		b.sees(t, "#rows", "deleteDownstream synchronize")
		b.sees(t, "#rows", "Completed")
	})

	step("the cleanup tells its story, with markup as text", func(t *testing.T) {
		b.do(t, chromedp.Click(chromedp.CSS("#rows tbody a")))
		b.sees(t, "h1", "Namespace team-a stopped matching Done")
		b.sees(t, "#changed-by", markedUser)
		b.sees(t, "#turned", markedCondition)
		b.sees(t, "#downstreams", "ConfigMap team-a/settings")
		b.sees(t, "#downstreams .badge", "Deleted")
		b.sees(t, "#requests", "deleteDownstream: true")
		b.until(t, `!document.querySelector("marquee") && document.querySelectorAll("#timeline li").length > 2`)
	})

	step("the printed command releases a held cleanup", func(t *testing.T) {
		b.do(t, chromedp.Navigate(reaper.DashboardURL))
		optOut(t, c, "team-c", "careful", markedUser)
		b.sees(t, "#attention", "ConfirmRequired")
		// This text came by a live update, which takes another path than a page load.
		b.sees(t, "#recent tbody tr", markedUser)
		b.until(t, `!document.querySelector("marquee") && document.querySelector(".chart rect.held")`)
		must(t, paste(t, c, b.command(t, "gpol-reaper approve")))
		b.until(t, `!document.querySelector("#attention") && document.querySelectorAll("#recent .badge.done").length === 3`)
	})

	step("pages fit a narrow window, and keep the chosen theme", func(t *testing.T) {
		detail, err := evaluate[string](b, `document.querySelector("#recent tbody a").pathname`)
		must(t, err)
		const background = "getComputedStyle(document.body).backgroundColor"
		first, err := evaluate[string](b, background)
		must(t, err)
		b.do(t, chromedp.Click(chromedp.CSS("#theme")), chromedp.EmulateViewport(360, 720))
		for _, path := range []string{"/cleanups", detail, "/update-requests", "/orphans", "/policies", "/"} {
			b.do(t, chromedp.Navigate(reaper.DashboardURL+path))
			b.until(t, fmt.Sprintf("document.documentElement.scrollWidth <= 360 && %s !== %q", background, first))
		}
	})

	step("another replica and a restart show the same", func(t *testing.T) {
		history := func(r *cluster.Reaper) string {
			_, cleanups := fetch(t, r.DashboardURL+"/api/v1/cleanups")
			_, requests := fetch(t, r.DashboardURL+"/api/v1/update-requests")
			return cleanups + requests
		}
		want := history(reaper)
		same := func(r *cluster.Reaper) {
			eventually(t, func() error {
				if diff := cmp.Diff(want, history(r)); diff != "" || !strings.Contains(want, "team-c") {
					return fmt.Errorf("(-want +got):\n%s", diff)
				}
				return nil
			})
		}
		second, err := c.StartReaper(t.Context(), cluster.ReaperOptions{})
		must(t, err)
		same(second)
		must(t, second.Stop())
		must(t, reaper.Stop())
		b.sees(t, "#live", "Offline")
		must(t, reaper.Start(t.Context()))
		b.sees(t, "#live", "Live")
		same(reaper)
	})

	step("every printed answer to a hold does what the page says", func(t *testing.T) {
		b.do(t, chromedp.ResetViewport())
		answerHolds(t, b, c, reaper.DashboardURL)
	})

	step("an unwatched lookup is no fault, and the printed rule ends it", func(t *testing.T) { lookUpWithGetAlone(t, b, c, reaper.DashboardURL) })
	step("an approval of drift does what the page says, and no more", func(t *testing.T) { approveDrift(t, b, c, reaper.DashboardURL) })
	step("drift appears, and the printed commands show and mend it", func(t *testing.T) { lowerRole(t, b, c, reaper.DashboardURL) })

	step("the dashboard, audit, the metrics and the reports count the same", func(t *testing.T) { compareCounts(t, b, c, reaper) })
	step("a bearer token admits whoever may list Cleanups, until it is revoked", func(t *testing.T) { bearerTokens(t, b, c) })

	step("a foreign Host is refused", func(t *testing.T) {
		status, body := fetch(t, reaper.DashboardURL+"/api/v1/cleanups", func(r *http.Request) { r.Host = "dashboard.example" })
		if status != http.StatusForbidden || strings.Contains(body, "team-a") {
			t.Errorf("status %d: %s", status, body)
		}
	})
}
