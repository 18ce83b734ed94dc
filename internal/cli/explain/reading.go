package explain

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Reading is one policy's verdict on one trigger.
type Reading struct {
	Policy  api.PolicyRef `json:"policy"`
	Verdict string        `json:"verdict"`
	// Cause is set if the verdict is unknown.
	Cause   cel.Cause `json:"cause,omitempty"`
	Clauses []Step    `json:"clauses"`
	Wants   []Want    `json:"wants"`
	// Incomplete says why it may want more.
	Incomplete string `json:"incomplete,omitempty"`
}

// Step is the verdict of one rule, selector or condition.
type Step struct {
	api.Clause
	Verdict string `json:"verdict"`
	Detail  string `json:"detail"`
	// Labels are those that a selector was held against.
	Labels *labels.Set `json:"labels,omitempty"`
}

// Want is an object that the trigger generates.
type Want struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Generated is whether it exists with Kyverno's labels.
	Generated bool `json:"generated"`
	// State is "generated", "missing", "unadopted" or "unknown".
	State string `json:"state"`
}

// concerned returns the policies whose rules name the object's kind, less those of other namespaces.
func concerned(s *snapshot.Snapshot, key cel.Key) []policies.Policy {
	kind, _ := s.Catalog.ByKind(key.GroupKind)
	home := key.Namespace
	if key.GroupKind == (schema.GroupKind{Kind: "Namespace"}) {
		home = key.Name
	}
	set := s.Policies.Set()
	named := set.For(kind.GroupResource())
	return slices.DeleteFunc(slices.Clone(set.All), func(p policies.Policy) bool {
		return !slices.Contains(named, p.Policy) || (p.Namespace != "" && p.Namespace != home)
	})
}

func readings(ctx context.Context, s *snapshot.Snapshot, all []policies.Policy, key cel.Key, hint string) ([]Reading, error) {
	read := []Reading{}
	kind, served := s.Catalog.ByKind(key.GroupKind)
	if !served {
		return read, nil
	}
	lookups := s.Reader.Lookups(s.Catalog)
	triggers := map[string]cel.Trigger{}
	for _, p := range all {
		version, _ := policies.Version(p.Policy, kind, hint)
		t, known := triggers[version]
		if !known {
			var err error
			if t, err = fetch(ctx, s, kind.At(version), key); err != nil || t.Object == nil {
				return read, err
			}
			triggers[version] = t
		}
		read = append(read, reading(ctx, s, p.Policy, t, lookups))
	}
	return read, nil
}

func fetch(ctx context.Context, s *snapshot.Snapshot, resource schema.GroupVersionResource, key cel.Key) (t cel.Trigger, err error) {
	t.Resource = resource
	if t.Object, err = s.Reader.Get(ctx, resource, key.Namespace, key.Name); err != nil || key.Namespace == "" {
		return t, err
	}
	// Without the namespace, the clauses that need it say so.
	if namespace, err := s.Reader.Namespaces.Get(ctx, key.Namespace, metav1.GetOptions{}); err == nil {
		t.Namespace = namespace
	}
	return t, nil
}

func reading(ctx context.Context, s *snapshot.Snapshot, p *cel.Policy, t cel.Trigger, lookups cel.Cluster) Reading {
	verdict := p.Match(ctx, t, lookups)
	r := Reading{Policy: policies.Ref(p), Verdict: verdict.Result.String(), Cause: verdict.Cause, Clauses: []Step{}, Wants: []Want{}}
	for _, v := range p.Explain(ctx, t, lookups) {
		step := Step{Verdict: v.Result.String(), Detail: v.Detail}
		if v.Clause != nil {
			step.Clause, step.Labels = api.Clause(*v.Clause), selected(v.Clause.Field, t)
		}
		if v.Cause == cel.Broken {
			step.Detail += ": " + p.Err.Error()
		}
		r.Clauses = append(r.Clauses, step)
	}
	if !verdict.MightMatch() {
		return r
	}
	wanted := p.Wanted(ctx, t, lookups)
	r.Incomplete = wanted.Detail
	for _, key := range wanted.Keys {
		r.Wants = append(r.Wants, Want{key.Group, key.Kind, key.Namespace, key.Name, s.Index.Downstream(key) != nil, stateOf(ctx, s, key)})
	}
	return r
}

// selected returns nil for a clause that is no selector, or that has no labels to go by.
func selected(field string, t cel.Trigger) *labels.Set {
	switch ofNamespace := strings.HasSuffix(field, ".namespaceSelector"); {
	case ofNamespace && t.Namespace != nil:
		return new(labels.Merge(t.Namespace.Labels, nil))
	case strings.HasSuffix(field, ".objectSelector"), ofNamespace && t.Object.GetKind() == "Namespace":
		return new(labels.Merge(t.Object.GetLabels(), nil))
	}
	return nil
}

func stateOf(ctx context.Context, s *snapshot.Snapshot, key cel.Key) string {
	var err error
	o := s.Index.Labelled(key)
	if o == nil {
		o, err = s.Judge.Read(ctx, key)
	}
	switch {
	case err != nil:
		return "unknown"
	case o == nil:
		return "missing"
	case !s.Policies.Set().LooksAfter(o):
		return "unadopted"
	}
	return "generated"
}
