package proxy

import (
	"bytes"
	"io"
	"net/http"
	"path"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// Request is one call of the API, in the words of RBAC.
type Request struct {
	// Verb is get, list, watch, create, update, patch or delete.
	Verb string
	// Resource is such as "cleanups" or "cleanups/status", and empty for discovery.
	Resource string
	// Name is empty for a create.
	Namespace, Name string
	Path            string
	Body            []byte
	// Code is the API server's answer. Only an After hook gets it.
	Code int
}

// Is reports whether the request has this verb and resource.
func (r Request) Is(verb, resource string) bool { return r.Verb == verb && r.Resource == resource }

func (r Request) String() string { return r.Verb + " " + r.Path }

var paths = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// parse leaves the body readable.
func parse(r *http.Request) (Request, error) {
	info, err := paths.NewRequestInfo(r)
	if err != nil {
		return Request{}, err
	}
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return Request{
		Verb: info.Verb, Resource: path.Join(info.Resource, info.Subresource),
		Namespace: info.Namespace, Name: info.Name, Path: info.Path, Body: body,
	}, err
}
