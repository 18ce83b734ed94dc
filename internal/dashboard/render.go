package dashboard

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

//go:embed templates
var templates embed.FS

// page is what a template sees.
type page struct {
	// Admitted is false for a reader who may be a stranger, and must learn nothing.
	Admitted bool
	Section  string
	Version  string
	Status   report.Status
	Query    query
	Data     any
}

func parsePage(name string) *template.Template {
	return template.Must(template.New("layout.html").Funcs(templateFuncs).
		ParseFS(templates, "templates/layout.html", "templates/parts/*.html", "templates/"+name+".html"))
}

// refusal is an error that the user may read.
type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"error"`
}

func refuse(code int, format string, args ...any) *refusal {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.Message }

// Title is the name of the status code.
func (r *refusal) Title() string {
	if r == errLoading {
		return "Loading"
	}
	return http.StatusText(r.Code)
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/api/") }

func (s *server) always(err error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { s.fail(w, r, s.frame(), err) }
}

// frame is what surrounds any page, for a reader whom the guard has let in.
func (s *server) frame() page {
	return page{Admitted: true, Version: s.Version, Status: s.Source.Status()}
}

func (s *server) fail(w http.ResponseWriter, r *http.Request, frame page, err error) {
	var refused *refusal
	if !errors.As(err, &refused) {
		s.Log.Error("cannot answer a dashboard request", "path", r.URL.Path, "error", err)
		refused = refuse(http.StatusInternalServerError, "The request failed; gpol-reaper's log has the cause.")
	}
	switch refused.Code {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="gpol-reaper"`)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "2")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", "GET, HEAD")
	}
	if isAPI(r) {
		s.writeJSON(w, refused.Code, refused)
		return
	}
	frame.Data = refused
	s.writePage(w, refused.Code, s.errorPage, frame)
}

func (s *server) writeJSON(w http.ResponseWriter, code int, data any) {
	body, err := json.MarshalIndent(data, "", "  ")
	s.write(w, code, "application/json", append(body, '\n'), err)
}

func (s *server) writePage(w http.ResponseWriter, code int, t *template.Template, p page) {
	var body bytes.Buffer
	err := t.Execute(&body, p)
	s.write(w, code, "text/html; charset=utf-8", body.Bytes(), err)
}

// write sends a whole body or none, never one that broke off.
func (s *server) write(w http.ResponseWriter, code int, contentType string, body []byte, err error) {
	if err != nil {
		s.Log.Error("cannot render a dashboard response", "error", err)
		http.Error(w, "The response could not be rendered; gpol-reaper's log has the cause.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(code)
	_, _ = w.Write(body)
}
