// Package kubetest is an API server in memory, for unit tests. It opens no socket, so the real
// clients and controllers can run against it inside a testing/synctest bubble, on a fake clock.
//
// It knows no schema, admission or garbage collection. What depends on those belongs in e2e.
package kubetest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// Object is what the Server stores.
type Object = unstructured.Unstructured

// Server names a resource by its plural, and an object by "namespace/name" or "name".
// Its helpers panic at a test's own mistakes.
type Server struct {
	mu sync.Mutex
	// objects are by resource and key. A stored object never changes.
	objects map[string]map[string]*Object
	// events has every write. A resourceVersion is a length of it.
	events []event
	// changed has a channel for each resource that is waited for, which is closed when its watches may have something to do. "" is for any.
	changed map[string]chan struct{}
	// pages are the rests of lists, by continue token.
	pages []page
	// applied has what each field manager last applied to an object.
	applied map[types.UID]map[string]*Object

	lagging  map[string]bool
	expired  map[string]int
	hooks    []*hook
	requests []string
}

// New returns a Server that is empty.
func New() *Server {
	return &Server{
		objects: map[string]map[string]*Object{}, events: make([]event, 1), changed: map[string]chan struct{}{},
		lagging: map[string]bool{}, expired: map[string]int{}, applied: map[types.UID]map[string]*Object{},
	}
}

// Config returns a configuration whose clients talk to the Server.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: "http://kubetest.invalid", Transport: s, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprint("kubetest: ", err))
	}
	return value
}

func keyOf(namespace, name string) string { return strings.TrimPrefix(namespace+"/"+name, "/") }

// Parse reads a manifest, which needs no apiVersion.
func Parse(format string, args ...any) *Object {
	o := &Object{}
	must(0, o.UnmarshalJSON(must(yaml.YAMLToJSON(fmt.Appendf(nil, format, args...)))))
	o.SetAPIVersion(cmp.Or(o.GetAPIVersion(), resourceOf(o).apiVersion))
	return o
}

// Apply creates or replaces an object, and returns it as it was stored.
func (s *Server) Apply(o *Object) *Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := resourceOf(o)
	return s.store(r, s.objects[r.name][keyOf(o.GetNamespace(), o.GetName())], o.DeepCopy()).DeepCopy()
}

// Edit changes an object that exists.
func (s *Server) Edit(resource, key string, change func(*Object)) *Object {
	o := s.Get(resource, key)
	change(o)
	return s.Apply(o)
}

// Label sets labels, given as "key=value", and removes those given as "key".
func (s *Server) Label(resource, key string, labels ...string) *Object {
	return s.Edit(resource, key, func(o *Object) { label(o, labels) })
}

func label(o *Object, labels []string) {
	for _, pair := range labels {
		if key, value, set := strings.Cut(pair, "="); set {
			must(0, unstructured.SetNestedField(o.Object, value, "metadata", "labels", key))
		} else {
			unstructured.RemoveNestedField(o.Object, "metadata", "labels", key)
		}
	}
}

// Delete deletes an object, if it exists.
func (s *Server) Delete(resource, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.objects[resource][key]; o != nil {
		s.remove(resourceOf(o), o)
	}
}

// Get returns a copy, or nil.
func (s *Server) Get(resource, key string) *Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[resource][key].DeepCopy()
}

// Keys returns those of a resource's objects, in order.
func (s *Server) Keys(resource string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects[resource]))
}
