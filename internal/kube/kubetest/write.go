package kubetest

import (
	"errors"
	"maps"
	"reflect"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
)

// event is one write. One of the two may be nil.
type event struct {
	resource      string
	before, after *Object
}

func (s *Server) version() string { return strconv.Itoa(len(s.events)) }

func (s *Server) nextChange(resource string) <-chan struct{} {
	if s.changed[resource] == nil {
		s.changed[resource] = make(chan struct{})
	}
	return s.changed[resource]
}

func (s *Server) wake(resource string) {
	for _, key := range []string{resource, ""} {
		if waiting := s.changed[key]; waiting != nil {
			close(waiting)
			delete(s.changed, key)
		}
	}
}

func (s *Server) record(e event) {
	s.events = append(s.events, e)
	s.wake(e.resource)
}

func specOf(o *Object) map[string]any {
	spec := maps.Clone(o.Object)
	delete(spec, "metadata")
	delete(spec, "status")
	return spec
}

// store sets what the API server owns. A write that changes nothing makes no event.
func (s *Server) store(r resource, before, o *Object) *Object {
	o.SetAPIVersion(r.apiVersion)
	o.SetKind(r.kind)
	if before == nil {
		o.SetUID(types.UID("uid-" + s.version()))
		o.SetCreationTimestamp(metav1.Now())
		o.SetGeneration(1)
	} else {
		o.SetUID(before.GetUID())
		o.SetCreationTimestamp(before.GetCreationTimestamp())
		o.SetGeneration(before.GetGeneration())
		if o.SetResourceVersion(before.GetResourceVersion()); reflect.DeepEqual(o, before) {
			return before
		} else if !reflect.DeepEqual(specOf(o), specOf(before)) {
			o.SetGeneration(before.GetGeneration() + 1)
		}
	}
	if o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0 {
		s.drop(r, before)
		return o
	}
	if s.objects[r.name] == nil {
		s.objects[r.name] = map[string]*Object{}
	}
	o.SetResourceVersion(strconv.Itoa(len(s.events) + 1))
	s.objects[r.name][keyOf(o.GetNamespace(), o.GetName())] = o
	s.record(event{r.name, before, o})
	return o
}

func (s *Server) drop(r resource, o *Object) {
	delete(s.objects[r.name], keyOf(o.GetNamespace(), o.GetName()))
	s.record(event{r.name, o, nil})
}

// remove leaves an object with finalizers terminating.
func (s *Server) remove(r resource, o *Object) {
	if o.GetDeletionTimestamp() == nil {
		terminating := o.DeepCopy()
		terminating.SetDeletionTimestamp(new(metav1.Now()))
		s.store(r, o, terminating)
	}
}

func (s *Server) write(r request) (any, error) {
	o := &Object{}
	if err := json.Unmarshal(r.body, &o.Object); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if r.verb == "create" {
		r.name = o.GetName()
	}
	before, conflict := s.objects[r.resource.name][keyOf(r.namespace, r.name)], apierrors.NewConflict(r.groupResource(), r.name, errors.New("the object has been modified"))
	switch {
	case r.verb == "create" && before != nil:
		return nil, apierrors.NewAlreadyExists(r.groupResource(), r.name)
	case r.verb == "create":
		o.SetNamespace(r.namespace)
		delete(o.Object, "status")
		return s.store(r.resource, nil, o), nil
	case r.apply && o.GetResourceVersion() != "" && (before == nil || o.GetResourceVersion() != before.GetResourceVersion()):
		return nil, conflict
	case r.apply:
		return s.apply(r, before, o), nil
	case before == nil:
		return nil, apierrors.NewNotFound(r.groupResource(), r.name)
	case r.verb == "delete":
		var options metav1.DeleteOptions
		must(0, json.Unmarshal(r.body, &options))
		if p := options.Preconditions; p != nil && ((p.UID != nil && *p.UID != before.GetUID()) || (p.ResourceVersion != nil && *p.ResourceVersion != before.GetResourceVersion())) {
			return nil, conflict
		}
		s.remove(r.resource, before)
		return before, nil
	case r.verb == "patch":
		o.Object = merge(before.DeepCopy().Object, o.Object)
	}
	if o.GetResourceVersion() != "" && o.GetResourceVersion() != before.GetResourceVersion() {
		return nil, conflict
	}
	// Every resource has a status subresource.
	status := before.Object["status"]
	if r.status {
		status, o = o.Object["status"], before.DeepCopy()
	}
	if o.Object["status"] = status; status == nil {
		delete(o.Object, "status")
	}
	return s.store(r.resource, before, o), nil
}

// merge applies a JSON merge patch.
func merge(target, patch map[string]any) map[string]any {
	if target == nil {
		target = map[string]any{}
	}
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(target, key)
		case map[string]any:
			inner, _ := target[key].(map[string]any)
			target[key] = merge(inner, value)
		default:
			target[key] = value
		}
	}
	return target
}
