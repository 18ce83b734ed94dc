package gaps

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
)

// LegacyGroup is the API group of ClusterPolicy and Policy.
const LegacyGroup = "kyverno.io"

type legacyPolicy struct {
	exists bool
	err    error
	readAt time.Time
}

// LegacyExists reads whether a ClusterPolicy or Policy exists.
func (f *Finder) LegacyExists(ctx context.Context, policy api.PolicyRef) (bool, error) {
	kind, served := f.Catalog.ByResource(legacyResource(policy))
	if !served {
		return false, f.Catalog.Silent()[LegacyGroup]
	}
	found, err := f.Reader.GetMetadata(ctx, kind.Preferred(), policy.Namespace, policy.Name)
	return found != nil && err == nil, err
}

func legacyResource(policy api.PolicyRef) schema.GroupResource {
	if policy.Namespace != "" {
		return schema.GroupResource{Group: LegacyGroup, Resource: "policies"}
	}
	return schema.GroupResource{Group: LegacyGroup, Resource: "clusterpolicies"}
}

func (s *search) legacyOf(o *downstream.Object) legacyPolicy {
	known := s.legacy[*o.Legacy]
	exists, watched := s.Index.HasClusterPolicy(*o.Legacy)
	if now := s.Judge.Clock.Now(); known.readAt.IsZero() || (watched && exists != known.exists && now.Sub(known.readAt) >= time.Second) || now.Sub(known.readAt) > legacyFor {
		known.exists, known.err = s.LegacyExists(s.ctx, *o.Legacy)
		known.readAt = now
		s.legacy[*o.Legacy] = known
	}
	if resource := legacyResource(*o.Legacy).String(); known.err != nil {
		s.unseen[resource] = report.Unseen{Resource: resource, Error: known.err.Error(), Legacy: true}
	}
	return known
}

// labelled reports a wanted object that exists, unless a GeneratingPolicy looks after it.
func (s *search) labelled(w want, o *downstream.Object) {
	action, reason, message := report.Adopt, api.PolicyGone, fmt.Sprintf("it has the labels of policy %s, which is gone", o.Subject.Policy)
	switch {
	case o.DeletedAt != nil, s.Policies.Set().LooksAfter(o):
		return
	case o.Legacy != nil:
		switch legacy := s.legacyOf(o); {
		case legacy.err != nil:
			action, reason, message = report.None, api.ReadFailed, fmt.Sprintf("it has the labels of the ClusterPolicy or Policy %s, which could not be read", o.Legacy)
		case legacy.exists:
			action, reason, message = report.None, api.ClusterPolicyExists, fmt.Sprintf("it belongs to the ClusterPolicy or Policy %s for as long as that exists", o.Legacy)
		default:
			reason, message = api.ClusterPolicyGone, fmt.Sprintf("it has the labels of the ClusterPolicy or Policy %s, which is gone", o.Legacy)
		}
	case o.Origin == downstream.Foreign:
		reason, message = api.Unlabelled, "no policy generated it, so Kyverno leaves it alone; it is adopted only if it is named"
	}
	f := w.finding(o.Ref(), action, reason, message)
	// adopt --from changes the old policy in every namespace, so neither a tenant's labels nor a tenant's policy may suggest it.
	switch {
	case o.Legacy == nil:
	case o.LegacyCopied:
		f.Particulars.Copied = true
	case f.Policy.Namespace == "" || o.Legacy.Namespace != "":
		f.Particulars.ClusterPolicy = *o.Legacy
	}
	if settings := s.Kyverno(); settings.LabelProtection == kyverno.On {
		f.Particulars.LabelledAs = settings.BackgroundUser
	}
	s.gaps.Unadopted = append(s.gaps.Unadopted, f)
}

// remaining returns the ClusterPolicies and Policies. Where no watch follows them, they are listed once a sweep.
func (s *search) remaining() legacy.Policies {
	if all, known := s.Index.ClusterPolicies(); known {
		return all
	}
	if s.listed == nil {
		s.listed = &listing{}
		s.listed.all, s.listed.err = legacy.List(s.ctx, s.Reader, s.Catalog)
	}
	if resource := legacyResource(api.PolicyRef{}).String(); s.listed.err != nil {
		s.unseen[resource] = report.Unseen{Resource: resource, Error: s.listed.err.Error(), Legacy: true}
	}
	return s.listed.all
}

type listing struct {
	all legacy.Policies
	err error
}

// leftovers gives each object the ruling that prune would.
func (s *search) leftovers() {
	remaining := sync.OnceValue(s.remaining)
	pruning := judge.Case{By: decide.Prune, Add: func(f *decide.Facts) { f.Sharers = remaining().Sharers(f.Object.Key) }}
	for _, o := range s.Index.Legacy() {
		if s.Policies.Set().LooksAfter(o) {
			continue
		}
		if legacy := s.legacyOf(o); legacy.exists || legacy.err != nil || o.DeletedAt != nil {
			continue
		}
		if r := s.Judge.CachedFor(pruning, o); r.Proof != decide.NoOrphan {
			f := r.Finding()
			if f.Action = report.None; r.Action == decide.Delete || r.Reason == api.ProtectedKind {
				f.Action = report.Prune
			}
			s.gaps.Leftovers = append(s.gaps.Leftovers, f)
		}
	}
}
