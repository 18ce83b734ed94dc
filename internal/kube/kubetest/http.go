package kubetest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

var resourcePath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/([^/]+)/)?([^/]+)(?:/([^/]+))?(/status)?$`)

type request struct {
	resource
	verb, namespace, name string
	status, metadata      bool
	// apply is set for a patch that is a server-side apply.
	apply  bool
	query  url.Values
	labels labels.Selector
	fields fields.Selector
	body   []byte
}

// String is what hooks and Calls match: "get secrets a/b", "list secrets a/", "update cleanups/status a/b".
// Discovery is "discover". A request for metadata alone ends in " metadata".
func (r request) String() string {
	line := r.verb + " " + r.resource.name
	if r.status {
		line += "/status"
	}
	if line = strings.TrimSpace(line + " " + keyOf(r.namespace, r.name)); r.metadata {
		line += " metadata"
	}
	return line
}

func parse(req *http.Request) request {
	parts, query := resourcePath.FindStringSubmatch(req.URL.Path), req.URL.Query()
	if parts == nil {
		return request{verb: "discover"}
	}
	r := request{
		resource: resource{name: parts[2]}, namespace: parts[1], name: parts[3], status: parts[4] != "",
		verb:     map[string]string{"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}[req.Method],
		metadata: strings.Contains(req.Header.Get("Accept"), "as=PartialObjectMetadata"),
		apply:    req.Header.Get("Content-Type") == string(types.ApplyPatchType),
		query:    query, labels: must(labels.Parse(query.Get("labelSelector"))), fields: must(fields.ParseSelector(query.Get("fieldSelector"))),
	}
	if i := slices.IndexFunc(served, func(known resource) bool { return known.name == parts[2] }); i >= 0 {
		r.resource = served[i]
	}
	if query.Get("watch") == "true" {
		r.verb = "watch"
	} else if r.verb == "get" && r.name == "" {
		r.verb = "list"
	}
	if req.Body != nil {
		defer req.Body.Close()
		r.body = must(io.ReadAll(req.Body))
	}
	return r
}

// RoundTrip implements http.RoundTripper.
func (s *Server) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, r := req.Context(), parse(req)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var answer any
	err := s.intercept(ctx, r.String(), false)
	if err == nil && r.verb == "watch" {
		return respond(http.StatusOK, s.stream(ctx, r)), nil
	} else if err == nil {
		answer, err = s.answer(r, req.URL.Path)
		err = errors.Join(s.intercept(ctx, r.String(), true), err)
	}
	code := http.StatusOK
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code, answer = int(refusal.ErrStatus.Code), statusOf(refusal)
	} else if err != nil {
		return nil, err
	}
	return respond(code, io.NopCloser(bytes.NewReader(must(json.Marshal(answer))))), nil
}

func (s *Server) answer(r request, path string) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.verb == "discover":
		return discover(path), nil
	case r.kind == "":
		return nil, apierrors.NewNotFound(r.groupResource(), "")
	case r.verb == "get":
		return s.get(r)
	case r.verb == "list":
		return s.list(r), nil
	}
	return s.write(r)
}

// watchBody ends the watch when it is closed.
type watchBody struct {
	*io.PipeReader
	stop context.CancelFunc
}

func (b watchBody) Close() error {
	b.stop()
	return nil
}

func (s *Server) stream(ctx context.Context, r request) io.ReadCloser {
	lifetime, err := time.ParseDuration(r.query.Get("timeoutSeconds") + "s")
	if err != nil {
		lifetime = time.Hour
	}
	ctx, stop := context.WithTimeout(ctx, lifetime)
	from, to := io.Pipe()
	context.AfterFunc(ctx, func() { _ = to.Close() })
	go func() {
		defer stop()
		s.watch(ctx, r, to)
	}()
	return watchBody{from, stop}
}

func respond(code int, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
}

func statusOf(err *apierrors.StatusError) metav1.Status {
	status := err.ErrStatus
	status.APIVersion, status.Kind = "v1", "Status"
	return status
}
