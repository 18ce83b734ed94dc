package index

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

var (
	errNotFollowed = errors.New("the policy's rules name no served version of that kind")
	errRejudging   = errors.New("they are being judged again")
)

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
	i := slices.IndexFunc(x.plan[p], func(f *feed) bool { return f.kind.GroupKind == key.GroupKind })
	if i < 0 {
		return nil, errNotFollowed
	}
	f := x.plan[p][i]
	if err := cmp.Or(x.triggerStreams.Err(f.resource), f.behind(p)); err != nil {
		return nil, err
	}
	t := f.triggers[key.Namespace][key.Name]
	if t == nil {
		return nil, nil
	}
	return &TriggerState{t.ref(), t.version, t.terminating, t.cleanup, t.entry(p)}, nil
}

// NameOf finds a trigger by its UID, for a downstream whose labels lack the name.
func (x *Index) NameOf(key cel.Key, uid types.UID) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, f := range x.feeds {
		if f.kind.GroupKind != key.GroupKind {
			continue
		}
		for name, t := range f.triggers[key.Namespace] {
			if t.uid == uid {
				return name
			}
		}
	}
	return ""
}

// Claims returns the entries that want an object, or might.
func (x *Index) Claims(key cel.Key) []*Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Clone(x.wanted.claims[key])
}

// PossibleSharer returns another trigger of the policy that may want the object:
// its set is incomplete, and it has no downstream of that kind. Of several it
// always returns the same.
func (x *Index) PossibleSharer(p *cel.Policy, object *downstream.Object) *Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var first *Entry
	for e := range x.wanted.tallyOf(p).open {
		subject := e.Subject()
		sameKind := func(o *downstream.Object) bool { return o.GroupKind == object.GroupKind }
		if subject.Trigger != object.Subject.Trigger && !slices.ContainsFunc(x.inventory.bySubject[subject], sameKind) &&
			(first == nil || e.trigger.uid < first.trigger.uid) {
			first = e
		}
	}
	return first
}

// Matches counts the triggers that match a policy.
func (x *Index) Matches(p *cel.Policy) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.wanted.tallyOf(p).matches
}

// OverLimit describes the evaluations of a policy that a limit stopped, or returns "".
func (x *Index) OverLimit(p *cel.Policy) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if t := x.wanted.tallyOf(p); t.overLimit > 0 {
		return t.limit
	}
	return ""
}

// behind says why the entries of a policy do not cover this resource.
func (f *feed) behind(p *cel.Policy) error {
	if f.err == nil && !f.covered[p] {
		return kube.ErrSyncing
	}
	return f.err
}

// BlindSpot is a policy whose wanted sets are not all known.
type BlindSpot struct {
	Policy *cel.Policy
	Why    string
	// Lasting is set if waiting will not help.
	Lasting bool
}

// BlindSpots returns the policies for which "nobody wants it" cannot be said,
// or an error if that goes for all of them.
func (x *Index) BlindSpots() ([]BlindSpot, error) {
	if err := x.Policies.Err(); err != nil {
		return nil, fmt.Errorf("the policies are not known: %w", err)
	}
	if err := x.namespaces.health.Err(); err != nil {
		return nil, fmt.Errorf("the namespaces are not known: %w", err)
	}
	failing, silent := x.triggerStreams.Failing(), x.Catalog.Silent()
	x.mu.RLock()
	defer x.mu.RUnlock()
	var spots []BlindSpot
	add := func(p *cel.Policy, what string, err error, lasting bool) {
		spots = append(spots, BlindSpot{p, fmt.Sprintf("the %s that trigger policy %s are not known: %v", what, p.Key(), err), lasting})
	}
	for _, p := range x.Policies.Set().All {
		feeds, planned := x.plan[p.Policy]
		if !planned {
			add(p.Policy, "objects", kube.ErrSyncing, false)
		}
		for _, f := range feeds {
			if err := cmp.Or(failing[f.resource], f.behind(p.Policy)); err != nil {
				add(p.Policy, f.resource.GroupResource().String(), err, apierrors.IsForbidden(err))
			} else if f.working || len(f.relabelled) > 0 {
				add(p.Policy, f.resource.GroupResource().String(), errRejudging, false)
			}
		}
		if len(silent) == 0 {
			continue
		}
		for _, r := range policies.TriggerResources(p.Policy) {
			if err := silent[r.Group]; err != nil {
				add(p.Policy, r.String(), err, true)
			}
		}
	}
	return spots, nil
}

// Revision returns the UID and the resourceVersion of a trigger as the watch last saw it, or nothing.
func (x *Index) Revision(trigger cel.Key) (types.UID, string) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, f := range x.feeds {
		if t := f.triggers[trigger.Namespace][trigger.Name]; t != nil && f.kind.GroupKind == trigger.GroupKind {
			return t.uid, t.version
		}
	}
	return "", ""
}
