package dashboard

import (
	"net"
	"net/http"
	"net/url"
	"strings"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func securityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentSecurityPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// guard decides who may read, from the address that we listen on.
func (s *server) guard() func(http.Handler) http.Handler {
	var check func(*http.Request) error
	switch tcp, _ := s.Addr.(*net.TCPAddr); {
	case tcp != nil && tcp.IP.IsLoopback():
		check = checkLocalHost
	case s.TrustProxy:
		check = func(*http.Request) error { return nil }
	default:
		check = newTokenCheck(s.Kube, s.Namespace).check
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// The page that explains a refusal needs its stylesheet.
			if r.URL.Path != "/static/style.css" {
				if err := check(r); err != nil {
					s.fail(w, r, page{}, err)
					return
				}
			}
			next.ServeHTTP(w, r)
		})
	}
}

// checkLocalHost stops DNS rebinding: a web site that points its own name at
// 127.0.0.1 could otherwise read the dashboard through an open port-forward.
// Any port will do, since a port-forward may change it.
func checkLocalHost(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	if strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback() {
		return nil
	}
	return refuse(http.StatusForbidden, "On loopback the dashboard answers only to localhost and loopback addresses, not to the host %q.", r.Host)
}
