// Package browser_test drives the dashboard in headless Chromium, over fixed data and on a real cluster.
package browser_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"k8s.io/apimachinery/pkg/util/wait"
)

const patience = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually fails the test with check's last error, unless it returns nil in time.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	var last error
	_ = wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	must(t, last)
}

// tab is one tab of a browser.
type tab struct{ ctx context.Context }

// hurry has the page's own timer fire sooner, so that a test does not wait two seconds for each update.
const hurry = `(real => window.setTimeout = (run, ms) => real(run, run.name === "refresh" ? Math.min(ms, 400) : ms))(setTimeout)`

// startBrowser fails the test on any error in the console: an exception, a breach of the
// Content-Security-Policy, a failed request. Only a fetch of a page may fail, and only as expected.
func startBrowser(t *testing.T, expected ...string) tab {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("install Chromium, or set $CHROMIUM: %v", err)
	} else if err != nil {
		t.Skipf("install Chromium, or set $CHROMIUM: %v", err)
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(),
		chromedp.ExecPath(path), chromedp.Headless, chromedp.NoFirstRun, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-gpu", true), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-dev-shm-usage", true),
		// Chromium does not start as root with its sandbox on.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			excused := m.Source == "network" && !strings.Contains(m.URL, "/static/") &&
				slices.ContainsFunc(expected, func(text string) bool { return strings.Contains(m.Text, text) })
			if err == nil && !excused && (m.IsException() || m.Type == "error" || m.Source == "security") {
				t.Errorf("the browser's console: %s, at %s", m, m.URL)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		<-done
	})
	must(t, chromedp.Do(ctx))
	_, err = chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: hurry})
	must(t, err)
	return tab{ctx}
}

func (b tab) do(t *testing.T, steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b tab, script string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](script))
}

// until waits for a JavaScript expression to be truthy. It outlasts a navigation.
func (b tab) until(t *testing.T, expression string) {
	t.Helper()
	eventually(t, func() error {
		if ok, err := evaluate[bool](b, "!!("+expression+")"); err != nil || !ok {
			page, _ := evaluate[string](b, `location.href + "\n" + document.body.innerText`)
			return errors.Join(err, fmt.Errorf("%s is not true at %s", expression, page))
		}
		return nil
	})
}

// sees waits for the first element that a selector finds to show a text.
func (b tab) sees(t *testing.T, selector, text string) {
	t.Helper()
	b.until(t, fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

func value[T any](t *testing.T, b tab, script string) T {
	t.Helper()
	result, err := evaluate[T](b, script)
	must(t, err)
	return result
}

// open loads a page, and marks it so that a reload shows.
func (b tab) open(t *testing.T, url string) {
	t.Helper()
	b.do(t, chromedp.Navigate(url))
	b.until(t, "window.notReloaded = true")
}

// click uses the mouse, on a page that has loaded.
func (b tab) click(t *testing.T, selector string) {
	t.Helper()
	b.until(t, fmt.Sprintf(`document.readyState === "complete" && document.querySelector(%q)`, selector))
	at := value[[2]float64](t, b, fmt.Sprintf(`(e => {
		e.scrollIntoView({block: "center"});
		const box = e.getClientRects()[0];
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(%q))`, selector))
	b.do(t, chromedp.MouseClickXY(at[0], at[1]))
}

// focusSearch presses "/". Unlike a keyboard, KeyEvent would type it even if the page took the key.
func (b tab) focusSearch(t *testing.T) {
	t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"})
	must(t, err)
}
