package browser_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const rows = `document.querySelectorAll("#rows tbody tr, #rows > li")`

var (
	listPages = []string{"/cleanups", "/update-requests", "/orphans", "/drifted", "/missing", "/unadopted", "/leftovers", "/policies"}
	allPages  = append([]string{"/", "/cleanups/team-0", "/cleanups/team-1", "/cleanups/team-5"}, listPages...)
)

// showsItsAddress waits for the address, and for the rows and the fields to be those of its JSON twin.
func (b tab) showsItsAddress(t *testing.T, s *site, path, query string) (total int) {
	t.Helper()
	total = getJSON[struct{ Total int }](t, s.URL+"/api/v1"+path+query).Total
	b.until(t, fmt.Sprintf(`location.search === %q && document.querySelector("#footer a").search === %[1]q && %s.length === %d && window.notReloaded &&
		[...document.querySelectorAll("#filters [name]")].every(f => f.value === (new URLSearchParams(location.search).get(f.name) ?? ""))`, query, rows, total))
	return total
}

func TestEveryFilterOfEveryList(t *testing.T) {
	t.Parallel()
	s, b := startSite(t), startBrowser(t)
	for _, path := range listPages {
		t.Run(path[1:], func(t *testing.T) {
			b.open(t, s.URL+path)
			all := b.showsItsAddress(t, s, path, "")

			b.focusSearch(t)
			b.do(t, chromedp.KeyEvent("team-1"+kb.Enter))
			if n := b.showsItsAddress(t, s, path, "?q=team-1"); n != 1 {
				t.Errorf("the search leaves %d of %d rows", n, all)
			}
			// One step undoes all six keys, also in the field that has the focus.
			b.until(t, "history.back() ?? true")
			b.showsItsAddress(t, s, path, "")
			b.until(t, "history.forward() ?? true")
			b.showsItsAddress(t, s, path, "?q=team-1")
			b.click(t, "#filters a")
			b.until(t, fmt.Sprintf(`!location.search && %s.length === %d && document.readyState === "complete" && (window.notReloaded = true)`, rows, all))

			for _, filter := range value[[]string](t, b, `[...document.querySelectorAll("#filters select")].map(s => s.name + "=" + s.options[1].value)`) {
				name, _, _ := strings.Cut(filter, "=")
				b.do(t, chromedp.Focus(chromedp.CSS("select[name="+name+"]")), chromedp.KeyEvent(kb.ArrowDown))
				if n := b.showsItsAddress(t, s, path, "?"+filter); n == all {
					t.Errorf("%s filters nothing", filter)
				}
				b.until(t, "history.back() ?? true")
				b.showsItsAddress(t, s, path, "")
			}
		})
	}
}

func TestEveryPager(t *testing.T) {
	t.Parallel()
	s, b := startSite(t), startBrowser(t)
	for _, path := range append([]string{"/cleanups/team-0"}, listPages...) {
		b.open(t, s.URL+path+"?perPage=1")
		b.click(t, "[rel=next]")
		b.sees(t, "#pager", "2–2 of")
		b.click(t, "[rel=prev]")
		b.sees(t, "#pager", "1–1 of")
		b.open(t, s.URL+path+"?perPage=1&page=9")
		b.sees(t, "#empty", "past the end")
		b.click(t, "#empty a")
		b.until(t, `document.querySelector("[rel=prev]") && !document.querySelector("#empty, [rel=next]")`)
	}
}

func TestEveryLinkOfTheFrame(t *testing.T) {
	t.Parallel()
	s, b := startSite(t), startBrowser(t)
	b.open(t, s.URL)
	for _, link := range [][2]string{
		{".top nav", "/cleanups"}, {".top nav", "/update-requests"}, {".top nav", "/orphans"}, {".top nav", "/drifted"}, {".top nav", "/policies"}, {".top nav", "/missing"},
		{"#lists", "/unadopted"}, {"#lists", "/leftovers"}, {"#lists", "/missing"},
		{".top nav", "/"}, {"#history", "/?range=7d"}, {"#history", "/?range=24h"}, {"#history", "/?range=1h"},
	} {
		selector := fmt.Sprintf("%s a[href='%s']", link[0], link[1])
		b.click(t, selector)
		b.until(t, fmt.Sprintf("location.href === %q && document.querySelector(%q)", s.URL+link[1], selector+"[aria-current]"))
	}
	b.click(t, "#tiles a.held")
	b.sees(t, "#rows", "PersistentVolumeClaim team-0/data")

	b.open(t, s.URL+"/orphans")
	b.focusSearch(t)
	b.do(t, chromedp.KeyEvent("pvc/data -n team-1"))
	b.sees(t, "#in-history", "1 cleanup matches")
	b.click(t, "#in-history a")
	b.sees(t, "#rows tbody th", "team-1")
}

func TestEveryButtonOfEveryPage(t *testing.T) {
	t.Parallel()
	s, b := startSite(t), startBrowser(t)
	const background = "getComputedStyle(document.body).backgroundColor"
	copied := 0
	for _, path := range allPages {
		b.open(t, s.URL+path)
		before := value[string](t, b, background)
		b.click(t, "#theme")
		b.until(t, fmt.Sprintf("%s !== %q", background, before))
		b.click(t, "#live")
		b.sees(t, "#connection", "paused")
		b.click(t, "#live")
		b.until(t, `document.querySelector("#connection").hidden && document.querySelector("#live").innerText === "Live"`)

		for range value[int](t, b, `document.querySelectorAll("details:not([open])").length`) {
			b.click(t, "details:not([open]) summary")
		}
		b.until(t, `!document.querySelector("details:not([open])") && (navigator.clipboard.writeText = async text => window.copied = text)`)
		for i := range value[int](t, b, `document.querySelectorAll(".copy").length`) {
			button := fmt.Sprintf(`document.querySelectorAll(".copy")[%d]`, i)
			b.do(t, chromedp.Click(chromedp.JSPath(button)))
			b.until(t, "window.copied === "+button+".previousSibling.textContent")
			copied++
		}
	}
	if copied < len(allPages) {
		t.Errorf("only %d commands were copied", copied)
	}
}

func TestEveryPageFitsAPhone(t *testing.T) {
	t.Parallel()
	s, b := startSite(t), startBrowser(t)
	b.do(t, chromedp.EmulateViewport(360, 720))
	for _, path := range allPages {
		b.open(t, s.URL+path)
		b.until(t, `document.documentElement.scrollWidth <= 360 && !document.querySelector("marquee")`)
	}
}
