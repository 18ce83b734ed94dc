// Package dashboard serves the read-only pages, and the same data as JSON under
// /api/v1. It keeps no state: everything comes from its Source.
package dashboard

import (
	"embed"
	"html/template"
	"log/slog"
	"net"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"k8s.io/client-go/kubernetes"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

const apiPrefix = "/api/v1"

//go:embed static
var static embed.FS

// Source is what the dashboard shows. Nothing that it returns is modified.
type Source interface {
	// Cleanups returns every Cleanup, in any order.
	Cleanups() []*v1alpha1.Cleanup
	Status() report.Status
}

// Options configure the dashboard.
type Options struct {
	Source Source
	// Namespace is gpol-reaper's own.
	Namespace string
	// RuleFlags are the server's flags that the printed commands need too.
	RuleFlags []string
	// Addr is the bound address. Unless it is loopback, requests need a bearer token.
	Addr net.Addr
	// TrustProxy waives that token, because a proxy in front authenticates.
	TrustProxy bool
	// Kube reviews tokens, and whether their users may list Cleanups in Namespace.
	Kube    kubernetes.Interface
	Version string
	Log     *slog.Logger
}

type server struct {
	Options
	errorPage *template.Template
}

// New returns the dashboard's handler.
func New(options Options) http.Handler {
	s := &server{options, parsePage("error")}
	router := chi.NewRouter()
	router.Use(securityHeaders, s.guard(), middleware.GetHead)
	router.NotFound(s.always(refuse(http.StatusNotFound, "There is nothing at this address.")))
	router.MethodNotAllowed(s.always(refuse(http.StatusMethodNotAllowed, "The dashboard is read-only: use GET.")))
	// By name, so that any other gets our own 404. An embedded directory can always be read.
	files, _ := static.ReadDir("static")
	for _, file := range files {
		router.Get("/static/"+file.Name(), http.FileServerFS(static).ServeHTTP)
	}
	router.Get(apiPrefix+"/health", s.serveHealth)

	overviewView.mount(s, router, "/", "/overview")
	requestsView.mount(s, router, "/update-requests", "/update-requests")
	cleanupsView.mount(s, router, "/cleanups", "/cleanups")
	detailView.mount(s, router, "/cleanups/{name}", "/cleanups/{name}")
	orphansView.mount(s, router, "/orphans", "/orphans")
	driftedView.mount(s, router, "/drifted", "/drifted")
	for _, l := range gapLists {
		l.view().mount(s, router, l.Path, l.Path)
	}
	policiesView.mount(s, router, "/policies", "/policies")
	return router
}

// view is one page and its JSON twin. Both show what load returns, so they cannot differ.
type view[T any] struct {
	// template is also the name of the file under templates/.
	template string
	// section is the entry of the navigation that it belongs to.
	section string
	params  []param
	load    func(request) (T, error)
}

// request is everything that a view may read.
type request struct {
	query
	// name is the last part of the path, on the page of one Cleanup.
	name      string
	namespace string
	status    report.Status
	cleanups  []*v1alpha1.Cleanup
	advisor   *remedies.Advisor
}

func (v view[T]) mount(s *server, router chi.Router, pagePath, apiPath string) {
	html := parsePage(v.template)
	serve := func(w http.ResponseWriter, r *http.Request) {
		frame := s.frame()
		frame.Section = v.section
		q, err := parseQuery(r.URL, v.params, isAPI(r))
		if err == nil && frame.Status.Health.Loading {
			err = errLoading
		}
		if err != nil {
			s.fail(w, r, frame, err)
			return
		}
		asked := request{query: q, name: chi.URLParam(r, "name"), namespace: s.Namespace, status: frame.Status, cleanups: s.Source.Cleanups()}
		asked.advisor = remedies.NewAdvisor(remedies.Site{Namespace: s.Namespace, Cleanups: asked.cleanups, RuleFlags: s.RuleFlags, Unled: !asked.led()})
		q.policies = asked.policyNames
		data, err := v.load(asked)
		switch {
		case err != nil:
			s.fail(w, r, frame, err)
		case isAPI(r):
			s.writeJSON(w, http.StatusOK, data)
		default:
			frame.Query, frame.Data = q, data
			s.writePage(w, http.StatusOK, html, frame)
		}
	}
	router.Get(pagePath, serve)
	router.Get(apiPrefix+apiPath, serve)
}
