package judge

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// maxCompared bounds the sharers that are read while Kyverno waits. If so many differ, the rest are taken to.
const maxCompared = 3

func (cached) compare(*decide.Facts) {}

// compare marks the triggers that are not known to want the access which the object grants. Kyverno alone would delete it.
func (r *reading) compare(f *decide.Facts) {
	live, _ := r.readWhole(r.ctx, f.Object.Key, nil)
	compared := 0
	for i := range f.Sharers {
		c := &f.Sharers[i]
		if !c.Named || !c.Matched || f.Ignores(*c) {
			continue
		}
		if compared++; live != nil && compared <= maxCompared && r.rendersAlike(*c, f.Object.Key, live) {
			return
		}
		c.Differs = true
	}
}

func (r *reading) rendersAlike(c decide.Sharer, key cel.Key, live *unstructured.Unstructured) bool {
	p, exists := r.Policies.Set().Get(c.Policy.Namespace, c.Policy.Name)
	if !exists {
		return false
	}
	kind, _ := r.Catalog.ByKind(c.Trigger.GroupKind)
	version, _ := policies.Version(p.Policy, kind, "")
	input := cel.Trigger{Resource: kind.At(version), Namespace: r.Index.Namespace(c.Trigger.Namespace)}
	if input.Object, _ = r.Reader.Get(r.ctx, input.Resource, c.Trigger.Namespace, c.Trigger.Name); input.Object == nil {
		return false
	}
	objects, _ := p.Render(r.ctx, input, r.lookups)
	return objects[key] != nil && !drift.Compare(drift.Render(key, objects[key]), live, r.Index.Managers()).BeyondMetadata()
}
