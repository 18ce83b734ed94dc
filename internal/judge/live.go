package judge

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const parallelReads = 4

// Live rules from fresh reads, on the subject's downstreams in the inventory and on
// the listed ones. An object that does not exist gets no ruling.
//
// The downstreams are read first. If the trigger comes to want one after that,
// either the later read shows it, or Kyverno's write breaks the delete's precondition.
// The inventory is such an earlier read, so where it proves current, the others can run beside it.
func (j *Judge) Live(ctx context.Context, c Case, listed ...v1alpha1.ObjectRef) []Ruling {
	known := j.Index.Downstreams(c.Subject)
	inventoried := slices.Clone(known)
	for _, ref := range listed {
		key := downstream.KeyOf(ref)
		if !slices.ContainsFunc(known, func(o *downstream.Object) bool { return o.Key == key }) {
			known = append(known, &downstream.Object{Key: key, Version: ref.GroupVersionKind().Version, UID: ref.UID, Subject: c.Subject})
		}
	}
	var early *reading
	if len(known) > 0 && len(known) == len(inventoried) && len(known) <= parallelReads {
		early = j.reading(ctx)
		early.begin(known[0])
	}
	var (
		group   errgroup.Group
		mu      sync.Mutex
		objects []*downstream.Object
		rulings []Ruling
	)
	group.SetLimit(parallelReads)
	for _, o := range known {
		group.Go(func() error {
			fresh, err := j.Read(ctx, o.Key)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err != nil:
				rulings = append(rulings, plainly(decide.Facts{Object: o, ReadError: err.Error()}))
			case fresh == nil:
			case fresh.Subject != c.Subject:
				// It has changed hands, and is another case's to judge.
				fresh.Origin = downstream.Foreign
				r := plainly(decide.Facts{Object: fresh})
				r.Message = "its labels no longer name this policy and trigger"
				rulings = append(rulings, r)
			default:
				objects = append(objects, fresh)
			}
			return nil
		})
	}
	_ = group.Wait()
	if early != nil && !slices.ContainsFunc(objects, func(fresh *downstream.Object) bool {
		return !slices.ContainsFunc(inventoried, func(o *downstream.Object) bool {
			return o.UID == fresh.UID && o.ResourceVersion == fresh.ResourceVersion
		})
	}) {
		return append(rulings, j.rule(c, j.distinct(objects), early)...)
	}
	return append(rulings, j.Confirm(ctx, c, objects...)...)
}

func plainly(f decide.Facts) Ruling { return Ruling{Decision: decide.Decide(f), Facts: f} }

// Confirm is Live for objects of one subject whose metadata the caller has. For a delete that
// is as good, however old it is: the preconditions hold only if it is still the same.
func (j *Judge) Confirm(ctx context.Context, c Case, objects ...*downstream.Object) []Ruling {
	if len(objects) == 0 {
		return nil
	}
	r := j.reading(ctx)
	r.begin(objects[0])
	return j.rule(c, j.distinct(objects), r)
}

// Ref names an object that may not exist, in its preferred version.
func (j *Judge) Ref(key cel.Key) v1alpha1.ObjectRef {
	var version string
	if kind, served := j.Catalog.ByKind(key.GroupKind); served {
		version = kind.Versions[0]
	}
	return downstream.RefOf(key, version, "")
}

// Read returns an object's metadata, or nil if it does not exist.
func (j *Judge) Read(ctx context.Context, key cel.Key) (*downstream.Object, error) {
	kind, served := j.Catalog.ByKind(key.GroupKind)
	if !served {
		return nil, j.Catalog.Silent()[key.Group]
	}
	m, err := j.Reader.GetMetadata(ctx, kind.Preferred(), key.Namespace, key.Name)
	if m == nil || err != nil {
		return nil, err
	}
	return j.Index.Parse(kind.WithVersion(kind.Versions[0]), m), nil
}
