package index

import (
	"cmp"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// ErrNotFollowed is a trigger of a kind that its policy does not, or no longer, cover.
var ErrNotFollowed = errors.New("the policy's rules name no served version of that kind")

// TriggerState is what the index knows of one trigger under one policy.
type TriggerState struct {
	Ref             v1alpha1.ObjectRef
	ResourceVersion string
	Terminating     bool
	Cleanup         annotation.Cleanup
	// Entry is nil if the trigger does not match.
	Entry *Entry
}

// Trigger returns nil if the trigger does not exist, and an error if the index cannot tell.
func (x *Index) Trigger(p *cel.Policy, key cel.Key) (*TriggerState, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	followed, planned := x.plan[p]
	i := slices.IndexFunc(followed, func(ts *triggers) bool { return ts.kind.GroupKind == key.GroupKind })
	switch {
	case !planned:
		return nil, ErrEvaluating
	case i < 0:
		return nil, ErrNotFollowed
	}
	ts := followed[i]
	if err := x.triggerStreams.Err(ts.resource); err != nil {
		return nil, err
	}
	t := ts.byName[key.Namespace][key.Name]
	if t == nil {
		return nil, nil
	}
	if q := ts.assigned[p].queue; q.backlogs[t].concerns(p) {
		return nil, cmp.Or(q.err, ErrEvaluating)
	}
	return &TriggerState{t.ref(), t.version, t.terminating, t.cleanup, t.entry(p)}, nil
}

// concerns reports whether the policy's entry may be out of date.
func (b *backlog) concerns(p *cel.Policy) bool {
	if b == nil {
		return false
	}
	changes := slices.Concat(b.marks, b.taken)
	for _, r := range b.revisions {
		changes = append(changes, r.changes...)
	}
	return slices.ContainsFunc(changes, func(c *change) bool { return c.cause < refreshed && slices.Contains(c.policies, p) })
}

// MissingKeys returns the policies that may generate an object, and of which a condition has failed with "no such key".
func (x *Index) MissingKeys(key cel.Key) (found []*cel.Policy) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, ts := range x.triggers {
		for _, a := range ts.policiesIn(key.Namespace) {
			if a.missingKey && policies.MayGenerate(a.Policy, key, x.options.Catalog) {
				found = append(found, a.Policy)
			}
		}
	}
	slices.SortFunc(found, func(a, b *cel.Policy) int { return cmp.Compare(a.Key(), b.Key()) })
	return found
}

// Revision returns the UID and the resourceVersion of a trigger as the watch last saw it, or nothing.
func (x *Index) Revision(key cel.Key) (types.UID, string) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, ts := range x.triggers {
		if t := ts.byName[key.Namespace][key.Name]; t != nil && ts.kind.GroupKind == key.GroupKind {
			return t.uid, t.version
		}
	}
	return "", ""
}

// NameOf finds a trigger by its UID, for a downstream whose labels lack the name.
func (x *Index) NameOf(key cel.Key, uid types.UID) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, ts := range x.triggers {
		if ts.kind.GroupKind != key.GroupKind {
			continue
		}
		for name, t := range ts.byName[key.Namespace] {
			if t.uid == uid {
				return name
			}
		}
	}
	return ""
}
