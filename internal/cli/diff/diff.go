// Package diff shows downstreams against what their policies render.
package diff

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/takeover"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// atOnce bounds the triggers whose objects are in memory whole.
const atOnce = 8

// Scope narrows a diff. Its zero value is everything.
type Scope struct {
	// Policy is "name" or "namespace/name".
	Policy, Namespace string
	// From, if set, is a ClusterPolicy or Policy that the drafts replace.
	From string
}

// Result is fit for a terminal, but for the Doubts.
type Result struct {
	// Diffs has one for each object that differs, in a fixed order.
	Diffs []string
	// Doubts say what could not be compared.
	Doubts []string
	// Plan is nil unless the drafts take over from another policy.
	Plan *takeover.Plan
}

type differ struct {
	s *snapshot.Snapshot
	// revisions are the policies as they are stored and as they are drafted. Any of them may have written an object.
	revisions []policies.Policy
	// takeover has the objects that the drafts would adopt.
	takeover map[cel.Key]takeover.Difference

	mu     sync.Mutex
	diffs  map[string]string
	doubts []string
}

// Run compares the cluster with its policies or, given options.Drafts, with those alone.
func Run(ctx context.Context, config *rest.Config, options snapshot.Options, scope Scope) (*Result, error) {
	options.CompareAll = true
	s, err := snapshot.Take(ctx, config, options)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	chosen, err := scope.policies(s, options.Drafts)
	if err != nil {
		return nil, err
	}
	d := &differ{s: s, revisions: s.Policies.Set().All, diffs: map[string]string{}}
	if len(options.Drafts) > 0 {
		stored, err := s.StoredPolicies(ctx)
		if err != nil {
			return nil, err
		}
		d.revisions = slices.Concat(d.revisions, stored)
	}
	found, _, err := s.Sweep(ctx)
	if err != nil {
		return nil, err
	}
	elsewhere := func(f report.Finding) bool {
		return (scope.Namespace != "" && !f.In(scope.Namespace)) || !slices.ContainsFunc(chosen, func(p policies.Policy) bool { return p.Key() == f.Policy.String() })
	}
	candidates, unknown := found.Drifted, slices.DeleteFunc(found.Undecided, func(f report.Finding) bool { return !s.Renders(f) })
	if len(options.Drafts) > 0 {
		candidates, unknown = slices.Concat(candidates, found.Missing, found.Unadopted), append(unknown, found.Unevaluated...)
	}
	var plan *takeover.Plan
	if len(options.Drafts) > 0 {
		if plan, err = takeover.Of(ctx, s, chosen, found.Gaps, takeover.Scope{From: scope.From, Namespace: scope.Namespace}); err != nil {
			return nil, err
		} else if plan != nil {
			d.takeover = plan.Differences
			for _, f := range plan.Unwanted {
				// Its contents are of no help in a review, and may have come from a Secret.
				d.show(object{ref: f.Downstream, before: map[string]any{}})
			}
		}
	}
	d.compare(ctx, slices.DeleteFunc(candidates, elsewhere))
	d.doubtAbout(chosen, slices.DeleteFunc(unknown, elsewhere), found.Unseen)

	r := &Result{Plan: plan, Doubts: slices.Compact(slices.Sorted(slices.Values(d.doubts)))}
	for _, name := range slices.Sorted(maps.Keys(d.diffs)) {
		r.Diffs = append(r.Diffs, d.diffs[name])
	}
	if len(r.Diffs)+len(r.Doubts) == 0 && scope.Namespace != "" && s.Index.Namespace(scope.Namespace) == nil {
		return nil, fmt.Errorf("namespace %q does not exist", scope.Namespace)
	}
	return r, ctx.Err()
}

func (scope Scope) policies(s *snapshot.Snapshot, drafts []*unstructured.Unstructured) ([]policies.Policy, error) {
	chosen := slices.DeleteFunc(slices.Clone(s.Policies.Set().All), func(p policies.Policy) bool {
		drafted := slices.ContainsFunc(drafts, func(draft *unstructured.Unstructured) bool { return draft.GetUID() == p.UID })
		return (len(drafts) > 0 && !drafted) || (scope.Policy != "" && p.Key() != scope.Policy)
	})
	switch {
	case len(chosen) > 0 || scope.Policy == "":
		return chosen, nil
	case len(drafts) > 0:
		return nil, fmt.Errorf("there is no policy %q in the files of -f", scope.Policy)
	}
	return nil, fmt.Errorf("there is no policy %q: see `kubectl get generatingpolicies`", scope.Policy)
}

func (d *differ) doubt(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.doubts = append(d.doubts, fmt.Sprintf(format, args...))
}

func (d *differ) doubtAbout(chosen []policies.Policy, unknown []report.Finding, unseen []report.Unseen) {
	for _, f := range unknown {
		if f.Downstream.Name == "" {
			d.doubt("what policy %s renders for %s is not known: %s", f.Policy, f.Trigger, f.Message)
		} else {
			d.doubt("%s: %s", f.Downstream, f.Message)
		}
	}
	for _, p := range chosen {
		if p.Err != nil {
			d.doubt("policy %s does not compile", p.Key())
		}
		for _, u := range unseen {
			if u.Needed && policies.Needs(p.Policy, schema.ParseGroupResource(u.Resource), d.s.Catalog) {
				d.doubt("%s could not be listed: %s", u.Resource, u.Error)
			}
		}
	}
}

// compare renders each trigger once, and reads its objects again: the sweep keeps no contents.
func (d *differ) compare(ctx context.Context, candidates []report.Finding) {
	type rendering struct {
		policy  api.PolicyRef
		trigger api.ObjectRef
	}
	objects := map[rendering][]cel.Key{}
	for _, f := range candidates {
		r := rendering{f.Policy, f.Trigger}
		objects[r] = append(objects[r], downstream.KeyOf(f.Downstream))
	}
	var running errgroup.Group
	running.SetLimit(atOnce)
	for r, keys := range objects {
		running.Go(func() error {
			if c, err := d.s.Judge.Contents(ctx, r.policy, r.trigger); err != nil {
				d.doubt("the objects of %s under policy %s: %v", r.trigger, r.policy, err)
			} else if c != nil {
				for _, key := range keys {
					d.add(c, key)
				}
			}
			return nil
		})
	}
	_ = running.Wait()
}

func (d *differ) add(c *judge.Comparison, key cel.Key) {
	var live *unstructured.Unstructured
	differing, rendered := slices.Concat(c.Drifted, c.Others), c.Rendered[key]
	switch i := slices.IndexFunc(differing, func(o judge.Compared) bool { return o.Object.Key == key }); {
	case c.Doubt(key) != "":
		d.doubt("%s: %s", key, c.Doubt(key))
		return
	case rendered == nil && slices.Contains(c.Keys, key):
		d.doubt("%s: what the policy renders for it is too large to compare, or is not JSON", key)
		return
	case i >= 0:
		live = differing[i].Live
	case !slices.Contains(c.Missing, key) && len(d.takeover[key].Dropped) == 0:
		return
	}
	before, after := drift.Sides(drift.Render(key, rendered), live, d.s.Index.Managers())
	o := object{downstream.RefOf(key, rendered.GroupVersionKind().Version, ""), before, copyOf(after)}
	d.show(o.losing(d.takeover[key].Dropped).masked(d.fromSecret(c.Policy.Name, live) || d.takeover[key].FromSecret))
}

func (d *differ) show(o object) {
	text, err := o.unified()
	if err != nil {
		// The error may quote a value.
		d.doubt("%s cannot be written as YAML", o.ref)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	// Of several triggers that would create it, the same one is shown each time.
	d.diffs[o.fileName()] = max(d.diffs[o.fileName()], text)
}

// fromSecret reports whether the policy that renders an object, or the one on its labels, may have put a Secret's value in it.
func (d *differ) fromSecret(policy string, live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(d.revisions, func(p policies.Policy) bool {
		wrote := p.Name == policy || (live != nil && p.Name == live.GetLabels()[downstream.PolicyLabel])
		return wrote && (p.Err != nil || policies.ReadsSecrets(p.Policy))
	})
}
