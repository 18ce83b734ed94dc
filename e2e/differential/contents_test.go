package differential_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/audit"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// contents checks that nothing which Kyverno generated counts as drifted, and that an edit of each object does.
// It compares every policy's objects directly, since the audit only looks at those of synchronized ones.
func (b *bench) contents(all []*sample) {
	compared := func(when string) (objects map[cel.Key]*sample) {
		objects = map[cel.Key]*sample{}
		for _, s := range all {
			for key, rendered := range s.rendered {
				if live := b.live(key, rendered); live == nil || live.GetLabels()[downstream.PolicyLabel] != s.id {
					continue
				} else if d := drift.Compare(drift.Render(key, rendered), live, downstream.Managers()); d.Drifted() {
					b.Errorf("%s (%s): %s, %s counts as drifted in %v", s.file, s.id, when, key, d.Fields)
				}
				objects[key] = s
			}
		}
		if found := b.drifted(); len(found) > 0 {
			b.Errorf("%s, the audit lists as drifted: %v", when, found)
		}
		return objects
	}
	b.hourlyPass(compared("just generated"))
	objects := compared("after the hourly pass")

	// It would revert the edits.
	must(b.T, b.RemoveKyverno(b.Context()))
	edited, untouched := sets.New[cel.Key](), []string{}
	for key, s := range objects {
		live := b.live(key, s.rendered[key])
		if !b.plantEdit(live, s.rendered[key]) {
			untouched = append(untouched, key.String())
		} else if !drift.Compare(drift.Render(key, s.rendered[key]), live, downstream.Managers()).Drifted() {
			b.Errorf("%s (%s): the edit of %s was not found", s.file, s.id, key)
		} else if s.policy.Synchronized && s.verdict.Result == cel.Match && !s.only("DELETE") {
			edited.Insert(key)
		}
	}
	if found := b.drifted(); !found.Equal(edited) || len(edited) == 0 {
		b.Errorf("of %d edits the audit misses %v, and it lists %v besides", len(edited), edited.Difference(found), found.Difference(edited))
	}
	b.Logf("contents: %d objects compared, %d of them under synchronized policies; these render nothing that can be edited: %v", len(objects), len(edited), untouched)
}

func (b *bench) live(key cel.Key, rendered *unstructured.Unstructured) *unstructured.Unstructured {
	kind, _ := b.engine.Catalog.ByKind(key.GroupKind)
	live, err := b.engine.Reader.Get(b.Context(), kind.At(rendered.GroupVersionKind().Version), key.Namespace, key.Name)
	must(b.T, err)
	return live
}

func (b *bench) drifted() sets.Set[cel.Key] {
	options := snapshot.Options{Namespace: cluster.Namespace}
	options.Managers = downstream.Managers()
	report, err := audit.Run(b.Context(), b.Config, options, "")
	must(b.T, err)
	found := sets.New[cel.Key]()
	for _, f := range report.Drifted {
		found.Insert(downstream.KeyOf(f.Downstream))
	}
	return found
}

// hourlyPass writes the requests that Kyverno's pass does for what it has generated: one for each trigger, with no admission request
// behind it. The real pass also evaluates every policy that has generateExisting on every sample's trigger, which takes many minutes.
func (b *bench) hourlyPass(objects map[cel.Key]*sample) {
	writer := urwriter.New(b.Dynamic, urwriter.Options{Namespace: cluster.KyvernoNamespace, Timeout: 30 * time.Second})
	var (
		sending   errgroup.Group
		completed atomic.Int32
	)
	samples := sets.New(slices.Collect(maps.Values(objects))...)
	for s := range samples {
		if !s.policy.Synchronized || s.only("DELETE") {
			samples.Delete(s)
			continue
		}
		t := s.trigger
		sending.Go(func() error {
			receipt, err := writer.Send(b.Context(), urwriter.Request{Policy: s.policy.Key(), ByName: true},
				urwriter.Trigger{APIVersion: t.GetAPIVersion(), Kind: t.GetKind(), Namespace: t.GetNamespace(), Name: t.GetName(), UID: t.GetUID()}, nil)
			if receipt.State == urwriter.Completed {
				completed.Add(1)
			} else if receipt.State != urwriter.Failed {
				return fmt.Errorf("%s: the request ended as %q: %w", s.file, receipt.State, err)
			}
			return nil
		})
	}
	must(b.T, errors.Join(sending.Wait(), b.Drain(b.Context())))
	// Kyverno cannot update some kinds, and some policies need an admission request.
	if b.Logf("the pass: Kyverno rendered for %d of %d triggers again", completed.Load(), len(samples)); int(completed.Load()) < len(samples)/2 {
		b.Error("that is too few to prove anything")
	}
}

// plantEdit changes the first rendered value that the API server lets it change, or else adds to what the object grants or holds.
func (b *bench) plantEdit(live, rendered *unstructured.Unstructured) bool {
	try := func(value any, path ...any) bool {
		next := live.DeepCopy()
		if !setAt(next.Object, runtime.DeepCopyJSONValue(value), path) || b.Client.Update(b.Context(), next, client.FieldOwner("editor")) != nil || next.GetResourceVersion() == live.GetResourceVersion() {
			return false
		}
		*live = *next
		return true
	}
	var edit func(value any, path ...any) bool
	edit = func(value any, path ...any) bool {
		switch v := value.(type) {
		case map[string]any:
			return slices.ContainsFunc(slices.Sorted(maps.Keys(v)), func(key string) bool {
				return !downstream.IsMark(key) && edit(v[key], append(slices.Clip(path), key)...)
			})
		case []any:
			for i := range v {
				if edit(v[i], append(slices.Clip(path), i)...) {
					return true
				}
			}
		case string:
			// In turn a text or a Secret's value, a quantity, and a policy type.
			return v != cel.NotRepeatable && slices.ContainsFunc([]string{base64.StdEncoding.EncodeToString([]byte("edited")), "edited", "7", "Egress"}, func(s string) bool { return try(s, path...) })
		case int64:
			return try(v+1, path...)
		case bool:
			return try(!v, path...)
		}
		return false
	}
	body := maps.Clone(rendered.Object)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(body, field)
	}
	if plain := body["stringData"]; plain != nil {
		body["data"] = plain
		delete(body, "stringData")
	}
	metadata := rendered.Object["metadata"].(map[string]any)
	additions := map[string]func() bool{
		"Secret":    func() bool { return try(map[string]any{"added": "eA=="}, "data") },
		"ConfigMap": func() bool { return try(map[string]any{"added": "x"}, "data") },
		"LimitRange": func() bool {
			return try(map[string]any{"limits": []any{map[string]any{"type": "Pod", "max": map[string]any{"cpu": "1"}}}}, "spec")
		},
		"ClusterRole": func() bool {
			return try([]any{map[string]any{"verbs": []any{"get"}, "nonResourceURLs": []any{"/"}}}, "rules")
		},
	}
	return edit(body) || edit(metadata["labels"], "metadata", "labels") || edit(metadata["annotations"], "metadata", "annotations") ||
		(additions[live.GetKind()] != nil && additions[live.GetKind()]())
}

func setAt(parent, value any, path []any) bool {
	members, isMap := parent.(map[string]any)
	elements, _ := parent.([]any)
	key, _ := path[0].(string)
	switch i, isIndex := path[0].(int); {
	case isIndex && i < len(elements) && len(path) == 1:
		elements[i] = value
	case isIndex && i < len(elements):
		return setAt(elements[i], value, path[1:])
	case isMap && len(path) == 1:
		members[key] = value
	case isMap:
		return setAt(members[key], value, path[1:])
	default:
		return false
	}
	return true
}
