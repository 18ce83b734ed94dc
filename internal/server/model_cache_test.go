package server

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const triggerLabel, sourceUIDLabel = "generate.kyverno.io/trigger-", "generate.kyverno.io/source-uid"

// kyvernoCache is what the background controller of Kyverno 1.19.1 remembers, and what it does on a watch's events.
type kyvernoCache struct {
	api     *admittingAPI
	entries map[types.UID]*cacheEntry
	// undone has the resourceVersions of the updates that Kyverno has reverted by mistake, and of those reverts.
	undone sets.Set[string]
}

type cacheEntry struct {
	object *kubetest.Object
	// invalid is set from the start of an hourly pass until the object is rendered again. It is then neither reverted nor put back.
	invalid bool
}

// of compares a policy's full name with the bare one on the label, and so finds nothing for a namespaced policy. An empty trigger is any.
func (c *kyvernoCache) of(p modelPolicy, trigger string) []types.UID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.entries)), func(uid types.UID) bool {
		set := c.entries[uid].object.GetLabels()
		return set[downstream.PolicyLabel] != p.String() || (trigger != "" && set[triggerLabel+"uid"] != trigger)
	})
}

// deleteUnless deletes by name, and forgets an entry only if that succeeds.
func (c *kyvernoCache) deleteUnless(ctx context.Context, p modelPolicy, trigger string, stays func(objectName) bool) {
	for _, uid := range c.of(p, trigger) {
		if name := nameOf(c.entries[uid].object); !stays(name) && c.api.remove(ctx, kyvernoUser, name) {
			c.api.seen.add("Kyverno deleted a " + name.kind)
			delete(c.entries, uid)
		}
	}
}

func (c *kyvernoCache) updated(ctx context.Context, o *kubetest.Object) {
	switch e := c.entries[o.GetUID()]; {
	case c.undone.Has(o.GetResourceVersion()):
	case e == nil:
		c.rotate(ctx, o)
	case !e.invalid && (!labels.Equals(e.object.GetLabels(), o.GetLabels()) || !labels.Equals(e.object.GetAnnotations(), o.GetAnnotations()) ||
		contentsOf(e.object) != contentsOf(o)):
		if _, err := c.api.update(ctx, kyvernoUser, e.object); err == nil {
			c.api.seen.add("Kyverno reverted an edit")
		}
	}
}

// undo is Kyverno's watcher seeing Kyverno's own update before the cache has it, and taking it for a user's edit.
func (c *kyvernoCache) undo(ctx context.Context, updated *kubetest.Object) (undone bool) {
	e := c.entries[updated.GetUID()]
	if e == nil || e.invalid || contentsOf(e.object) == contentsOf(updated) {
		return false
	}
	reverted, err := c.api.update(ctx, kyvernoUser, e.object)
	if err == nil {
		c.api.seen.add("Kyverno undid its own update")
		c.undone.Insert(updated.GetResourceVersion(), reverted.GetResourceVersion())
	}
	return err == nil
}

// rotate copies a source to those of its clones that are cached, whether or not anything wants them.
func (c *kyvernoCache) rotate(ctx context.Context, source *kubetest.Object) {
	for _, uid := range slices.Sorted(maps.Keys(c.entries)) {
		clone := nameOf(c.entries[uid].object).in(c.api.cluster)
		if clone == nil || clone.GetUID() != uid || clone.GetLabels()[sourceUIDLabel] != string(source.GetUID()) {
			continue
		}
		clone.Object["data"] = source.Object["data"]
		clone.SetAnnotations(nil)
		if stored, err := c.api.update(ctx, kyvernoUser, clone); err == nil {
			c.api.seen.add("Kyverno rotated a clone")
			c.entries[uid] = &cacheEntry{object: stored}
		}
	}
}

// deleted tries once to put the object back. If that fails, the entry stays.
func (c *kyvernoCache) deleted(ctx context.Context, o *kubetest.Object) {
	e := c.entries[o.GetUID()]
	if e == nil {
		return
	} else if e.invalid {
		delete(c.entries, o.GetUID())
	} else if created, err := c.api.create(ctx, kyvernoUser, e.object); err == nil {
		c.api.seen.add("Kyverno put an object back")
		c.entries[created.GetUID()] = e
		delete(c.entries, o.GetUID())
	}
}
