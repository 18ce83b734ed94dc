package dashboard

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// Tokens are tested against a real API server, in e2e/browser.
func TestWhoMayRead(t *testing.T) {
	everywhere := &net.TCPAddr{IP: net.IPv6unspecified, Port: 8090}
	for _, c := range []struct {
		addr       net.Addr
		trustProxy bool
		host       string
		want       int
	}{
		{loopback, false, "localhost:8090", 200},
		{loopback, false, "LOCALHOST", 200},
		{loopback, false, "127.0.0.1:1234", 200},
		{&net.TCPAddr{IP: net.IPv6loopback}, false, "[::1]:8090", 200},
		{loopback, false, "example.com:8090", 403},
		{loopback, false, "localhost.example.com", 403},
		{loopback, false, "127.0.0.1.example.com", 403},
		{loopback, false, "", 403},
		{loopback, true, "example.com", 403},
		{everywhere, false, "localhost", 401},
		{nil, false, "localhost", 401},
		{everywhere, true, "example.com", 200},
	} {
		h := New(Options{Source: sample(), Addr: c.addr, TrustProxy: c.trustProxy, Version: "v1.2.3", Log: slog.New(slog.DiscardHandler)})
		for _, path := range []string{"/cleanups", "/api/v1/cleanups"} {
			request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
			request.Host = c.host
			h.ServeHTTP(response, request)
			body := response.Body.String()
			if reveals := strings.Contains(body, "ns-first") || strings.Contains(body, "v1.2.3"); response.Code != c.want || reveals != (c.want == 200) {
				t.Errorf("%+v, %s: status %d:\n%s", c, path, response.Code, body)
			}
			if !strings.HasPrefix(response.Header().Get("Content-Security-Policy"), "default-src 'none';") {
				t.Errorf("%+v, %s: no Content-Security-Policy", c, path)
			}
		}
	}
}

func TestOnlyReads(t *testing.T) {
	h := sample().handler()
	for method, want := range map[string]int{http.MethodHead: 200, http.MethodPost: 405, http.MethodDelete: 405} {
		response := httptest.NewRecorder()
		h.ServeHTTP(response, httptest.NewRequest(method, "http://localhost/api/v1/cleanups/held", nil))
		if response.Code != want {
			t.Errorf("%s: status %d, want %d", method, response.Code, want)
		}
	}
}

func TestAStrangerLearnsNothingFromAnyAddress(t *testing.T) {
	source := sample()
	source.status.Health.Problems = []report.Problem{{Message: "a private problem"}}
	h := New(Options{Source: source, Version: "v1.2.3", Log: slog.New(slog.DiscardHandler)})
	for prefix, paths := range map[string][]string{"": {"/nothing", "/cleanups/held", "/cleanups/none"}, apiPrefix: {"/nothing", "/health"}} {
		want := get(h, prefix+"/cleanups").Body.String()
		for _, path := range paths {
			r := get(h, prefix+path)
			if body := r.Body.String(); r.Code != http.StatusUnauthorized || body != want || regexp.MustCompile(`private|replica-a|v1\.2\.3|enforce`).MatchString(body) {
				t.Errorf("%s: status %d:\n%s", prefix+path, r.Code, body)
			}
		}
	}
}
