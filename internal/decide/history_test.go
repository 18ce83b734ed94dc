package decide_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// The model is a small cluster. What is wanted in it is worked out in plain Go;
// the decision gets its facts from real CEL, and from an index that can lag.

type trigger struct {
	uid int
	// label is "on", "off" or absent; names are what it generates.
	label, names string
}

type policy struct {
	exists, synchronized, byKey, looksUp bool
	excludes                             string
}

type state struct {
	policy   policy
	triggers map[string]trigger
	// toggle is the looked-up object: "on", "off" or "failing".
	toggle string
}

// wants is the truth: the names that a trigger wants, unless that cannot be known.
func (s state) wants(name string) (names []string, known bool) {
	t, exists := s.triggers[name]
	switch p := s.policy; {
	case !exists || t.label == "off" || (t.label == "" && !p.byKey) || name == p.excludes:
		return nil, true
	case p.looksUp && s.toggle == "failing":
		return nil, false
	case t.label == "" || (p.looksUp && s.toggle == "off"):
		return nil, true
	}
	return strings.Fields(t.names), true
}

var compiled sync.Map

func (p policy) compile() *cel.Policy {
	if known, ok := compiled.Load(p); ok {
		return known.(*cel.Policy)
	}
	optIn := map[bool]string{true: "object.metadata.labels['k']", false: "object.metadata.labels[?'k'].orValue('')"}[p.byKey]
	lookup := map[bool]string{true: "dyn(resource.Get('v1', 'configmaps', 'team', 'toggle')).value == 'on' || false", false: "true"}[p.looksUp]
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, `
kind: GeneratingPolicy
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [serviceaccounts]}]}
  matchConditions: [{name: a, expression: "%s == 'on'"}, {name: b, expression: "%s"}, {name: c, expression: "object.metadata.name != '%s'"}]
  generate:
  - expression: "generator.Apply('team', object.names.split(' ').filter(n, n != '').map(n, {'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'name': n}}))"
`, optIn, lookup, p.excludes), object); err != nil {
		panic(err)
	}
	known, _ := compiled.LoadOrStore(p, cel.Compile(object))
	return known.(*cel.Policy)
}

func (s state) Get(context.Context, schema.GroupVersionResource, string, string, ...string) (*unstructured.Unstructured, error) {
	if s.toggle == "failing" {
		return nil, errors.New("unavailable")
	}
	return &unstructured.Unstructured{Object: map[string]any{"value": s.toggle}}, nil
}

func (state) List(context.Context, schema.GroupVersionResource, string, map[string]string) (*unstructured.UnstructuredList, error) {
	return nil, errors.ErrUnsupported
}

func (state) Resource(schema.GroupKind) (metav1.APIResource, error) {
	return metav1.APIResource{Namespaced: true}, nil
}

func (s state) evaluate(name string) (cel.Verdict, cel.Set) {
	t, labels := s.triggers[name], map[string]any{}
	if t.label != "" {
		labels["k"] = t.label
	}
	input := cel.Trigger{Resource: corev1.SchemeGroupVersion.WithResource("serviceaccounts"), Object: &unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"namespace": "team", "name": name, "labels": labels}, "names": t.names,
	}}}
	p := s.policy.compile()
	return p.Match(context.Background(), input, s), p.Wanted(context.Background(), input, s)
}

type object struct {
	owner string
	uid   int
}

type model struct {
	state
	objects map[string]object
	// index is what the watch has seen. It is nil after a restart.
	index     *state
	witnessed map[string]bool
	uids      int
}

func (m *model) sync() {
	for name := range m.triggers {
		verdict, _ := m.evaluate(name)
		switch {
		case !verdict.Lapsed() || m.index == nil || m.index.policy != m.policy || m.index.triggers[name].uid != m.triggers[name].uid:
			delete(m.witnessed, name)
		case m.index.triggers[name] != m.triggers[name]:
			before, _ := m.index.evaluate(name)
			m.witnessed[name] = m.witnessed[name] || before.MightMatch()
		}
	}
	m.index = &state{m.policy, maps.Clone(m.triggers), m.toggle}
}

// decide takes the object's own trigger and the policy from the cluster, and the other triggers from the index.
func (m *model) decide(name string) decide.Decision {
	o := m.objects[name]
	f := decide.Facts{Object: &downstream.Object{Key: cel.Key{GroupKind: key.GroupKind, Namespace: "team", Name: name}, Origin: downstream.Generated}}
	if m.policy.exists {
		c := decide.Candidate{Synchronized: m.policy.synchronized, GeneratesOnUpdate: true, Trigger: decide.Trigger{Presence: decide.Gone}}
		if t, exists := m.triggers[o.owner]; exists {
			c.Trigger, c.Witnessed = decide.Trigger{Presence: decide.Present, Namesake: t.uid != o.uid}, m.witnessed[o.owner]
			c.Verdict, c.Wanted = m.evaluate(o.owner)
		}
		f.Candidates = append(f.Candidates, c)
	}
	if m.index == nil || m.index.policy != m.policy {
		f.Syncing = "it is syncing"
		return decide.Decide(f)
	}
	for other := range m.index.triggers {
		switch verdict, set := m.index.evaluate(other); {
		case other == o.owner || verdict.Lapsed() || !slices.Contains(set.Keys, f.Object.Key):
		case verdict.Result == cel.Match:
			f.WantedBy = other
		default:
			f.PossibleSharer = other
		}
	}
	return decide.Decide(f)
}

// needed reports whether a trigger wants an object, or may.
func (s state) needed(triggerName, name string) bool {
	names, known := s.wants(triggerName)
	return slices.Contains(names, name) || (!known && slices.Contains(strings.Fields(s.triggers[triggerName].names), name))
}

func (m *model) reap(t *rapid.T, name string) decide.Decision {
	d, o := m.decide(name), m.objects[name]
	if d.Action != decide.Delete {
		return d
	}
	if _, known := m.wants(o.owner); !known || m.needed(o.owner, name) || !m.policy.exists || !m.policy.synchronized {
		t.Fatalf("deleted %s, which is wanted or unknown: %+v in %+v", name, d, m.state)
	}
	if owner, exists := m.triggers[o.owner]; exists && owner.label == "" && m.policy.byKey && !m.witnessed[o.owner] {
		if verdict, _ := m.evaluate(o.owner); verdict.Result != cel.NoMatch {
			t.Fatalf("deleted %s for a missing key that no one witnessed", name)
		}
	}
	// No read can find a sharer that the watch has yet to see. Repair covers that moment.
	for other := range m.index.triggers {
		if other != o.owner && m.index.needed(other, name) {
			t.Fatalf("deleted %s, which %s shares", name, other)
		}
	}
	delete(m.objects, name)
	return d
}

func TestRandomHistories(t *testing.T) {
	// A fixed seed, unless -rapid.seed gives another.
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := errors.Join(seed.Value.Set("20260101"), flag.Set("rapid.checks", "1000")); err != nil {
			t.Fatal(err)
		}
	}
	triggerName := rapid.SampledFrom([]string{"a", "b", "c"})
	pick := func(t *rapid.T, values ...string) string { return rapid.SampledFrom(values).Draw(t, "value") }
	ends := map[decide.Action]int{}
	rapid.Check(t, func(t *rapid.T) {
		m := &model{
			state:   state{policy{exists: true, synchronized: true, byKey: rapid.Bool().Draw(t, "byKey")}, map[string]trigger{}, "on"},
			objects: map[string]object{}, witnessed: map[string]bool{},
		}
		generate := func() {
			for _, name := range slices.Sorted(maps.Keys(m.triggers)) {
				names, _ := m.wants(name)
				for _, wanted := range names {
					if _, exists := m.objects[wanted]; !exists && m.policy.exists {
						m.objects[wanted] = object{name, m.triggers[name].uid}
					}
				}
			}
		}
		change := func(edit func(t *rapid.T, tr *trigger)) func(*rapid.T) {
			return func(t *rapid.T) {
				name := triggerName.Draw(t, "trigger")
				tr, exists := m.triggers[name]
				if !exists {
					m.uids++
					tr = trigger{m.uids, "on", name}
				}
				edit(t, &tr)
				m.triggers[name] = tr
				generate()
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"relabel":  change(func(t *rapid.T, tr *trigger) { tr.label = pick(t, "on", "on", "off", "") }),
			"rename":   change(func(t *rapid.T, tr *trigger) { tr.names = pick(t, "", "x", "y", "x y") }),
			"namesake": change(func(_ *rapid.T, tr *trigger) { m.uids++; tr.uid = m.uids }),
			"delete":   func(t *rapid.T) { delete(m.triggers, triggerName.Draw(t, "trigger")) },
			"edit policy": func(t *rapid.T) {
				m.policy = policy{
					exists: pick(t, "y", "y", "y", "n") == "y", synchronized: pick(t, "y", "y", "y", "n") == "y",
					byKey: rapid.Bool().Draw(t, "byKey"), looksUp: rapid.Bool().Draw(t, "looksUp"), excludes: pick(t, "", "a"),
				}
			},
			"lookup":  func(t *rapid.T) { m.toggle = pick(t, "on", "off", "failing") },
			"restart": func(*rapid.T) { m.index, m.witnessed = nil, map[string]bool{} },
			"sync":    func(*rapid.T) { m.sync() },
			"reap": func(t *rapid.T) {
				for _, name := range slices.Sorted(maps.Keys(m.objects)) {
					m.reap(t, name)
				}
			},
		})

		m.sync()
		for _, name := range slices.Sorted(maps.Keys(m.objects)) {
			_, known := m.wants(m.objects[name].owner)
			needed := slices.ContainsFunc(slices.Collect(maps.Keys(m.triggers)), func(tr string) bool { return m.needed(tr, name) })
			d := m.reap(t, name)
			if ends[d.Action]++; known && !needed && m.policy.exists && m.policy.synchronized && d.Action == decide.Keep {
				t.Fatalf("%s is a provable orphan, and is kept: %+v in %+v", name, d, m.state)
			}
		}
	})
	if len(ends) != 3 {
		t.Errorf("the histories should end in deletes, holds and keeps: %v", ends)
	}
}
