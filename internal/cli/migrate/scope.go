package migrate

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/gaps"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// Scope is what a command is about.
type Scope struct {
	// Policy is "name" or "namespace/name".
	Policy string
	// Namespace, if set, leaves out the objects and triggers of the others.
	Namespace        string
	KyvernoNamespace string
}

func (scope Scope) ref() api.PolicyRef { return api.ParsePolicyRef(scope.Policy) }

func (scope Scope) has(f report.Finding) bool { return scope.Namespace == "" || f.In(scope.Namespace) }

// gaps finds the scope's policy, and what it lacks. It fails unless that can be known.
func (scope Scope) gaps(ctx context.Context, s *snapshot.Snapshot) (policies.Policy, report.Gaps, error) {
	ref := scope.ref()
	p, exists := s.Policies.Set().Get(ref.Namespace, ref.Name)
	switch named := s.Policies.Set().Named(ref.Name); {
	case !exists && len(named) > 0:
		return p, report.Gaps{}, fmt.Errorf("there is no policy %q: did you mean --policy %s?", scope.Policy, named[0].Key())
	case !exists:
		return p, report.Gaps{}, fmt.Errorf("there is no policy %q: see `kubectl get generatingpolicies`", scope.Policy)
	case p.Err != nil:
		return p, report.Gaps{}, fmt.Errorf("policy %s does not compile: %w", p.Key(), p.Err)
	}
	found, unseen := s.Finder().Find(ctx, gaps.Search{Only: p.Policy})
	for _, u := range slices.Concat(s.Index.Unseen(), unseen) {
		if resource := schema.ParseGroupResource(u.Resource); u.Needed && policies.Needs(p.Policy, resource, s.Catalog) {
			return p, found, fmt.Errorf("policy %s needs %s, which could not be listed: %s", p.Key(), u.Resource, u.Error)
		}
	}
	return p, found.Without(func(f report.Finding) bool { return !scope.has(f) }), ctx.Err()
}

func (scope Scope) writer(s *snapshot.Snapshot) *urwriter.Writer {
	return urwriter.New(s.Reader.Dynamic, urwriter.Options{Namespace: scope.KyvernoNamespace, Timeout: requestTimeout, Owner: "gpol-reaper-cli"})
}
