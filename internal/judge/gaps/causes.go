package gaps

import (
	"context"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// This file finds the causes of a missing object that a person can remove, and notices when they have.

const (
	// causeFor is how long a cause that no watch follows is believed. Someone may be removing it, and waits to see that.
	causeFor = 4 * time.Second
	// maxRechecks bounds the calls that one search makes for that, since there can be a cause in every namespace.
	maxRechecks = 10
)

// absence is a wanted object that does not exist. It has a reason if such a cause stands.
type absence struct {
	want
	key     cel.Key
	reason  api.Reason
	message string
}

// answer is what a read said about a cause, and when.
type answer struct {
	stands bool
	at     time.Time
}

// request is all that a policy generates for one trigger. Kyverno fails on that as a whole.
type request struct {
	policy  string
	trigger types.UID
}

func (w want) request() request { return request{w.policy.Key(), w.Trigger().UID} }

// blockage is what is remembered of a request for which a cause has stood.
type blockage struct {
	stands bool
	// failure is Kyverno's message from that time, which says nothing about now.
	failure string
	// seen is set if a search has come across it since the last sweep.
	seen bool
}

func (s *search) absence(w want, key cel.Key) absence {
	switch {
	case w.source.Name != "":
		return absence{w, key, api.SourceMissing, w.source.String() + " does not exist, so nothing is generated for this trigger"}
	case key.Namespace != "" && s.Index.Namespace(key.Namespace) == nil:
		return absence{w, key, api.NamespaceMissing, "its namespace does not exist"}
	case s.kyvernoMayNotCreate(key):
		return absence{w, key, api.KyvernoNotPermitted, fmt.Sprintf("%s may not create a %s", s.Kyverno().BackgroundUser, key.GroupKind)}
	}
	return absence{want: w, key: key}
}

// noteBlockages returns the requests whose last cause has gone since the search before.
func (s *search) noteBlockages() (mended map[request]bool) {
	stands := map[request]bool{}
	for _, a := range s.absent {
		if r := a.request(); a.reason != "" {
			failure, _ := s.Failure(a.Policy.Name, r.trigger)
			stands[r], s.blocked[r] = true, blockage{stands: true, failure: failure, seen: true}
		}
	}
	mended = map[request]bool{}
	for _, a := range s.absent {
		r := a.request()
		if b, known := s.blocked[r]; known && !stands[r] {
			mended[r], s.blocked[r] = mended[r] || b.stands, blockage{failure: b.failure, seen: true}
		}
	}
	return mended
}

// failure returns Kyverno's message, unless that is from before a cause was removed.
func (s *search) failure(w want) (string, bool) {
	failure, failed := s.Failure(w.Policy.Name, w.Trigger().UID)
	b, known := s.blocked[w.request()]
	return failure, failed && (!known || b.stands || b.failure != failure)
}

// due reports whether to ask again. A first question, and one that serves all namespaces, is outside the bound.
func (s *search) due(last answer, bounded bool) bool {
	switch {
	case last.at.IsZero():
		return true
	case !last.stands || s.Judge.Clock.Since(last.at) < causeFor:
		return false
	case !bounded:
		return true
	}
	s.rechecks++
	return s.rechecks <= maxRechecks
}

// kyvernoMayNotCreate is false if we may not ask.
func (s *search) kyvernoMayNotCreate(key cel.Key) bool {
	kind, _ := s.Catalog.ByKind(key.GroupKind)
	for _, namespace := range slices.Compact([]string{"", key.Namespace}) {
		question := authorizationv1.ResourceAttributes{Verb: "create", Group: kind.Group, Resource: kind.Resource, Namespace: namespace}
		if s.due(s.denied[question], namespace != "") {
			ctx, cancel := context.WithTimeout(s.ctx, kube.Timeout)
			user := s.Kyverno().BackgroundUser
			home, _, _ := serviceaccount.SplitUsername(user)
			review, err := s.Access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: user, Groups: append(serviceaccount.MakeGroupNames(home), "system:authenticated"), ResourceAttributes: &question,
			}}, metav1.CreateOptions{})
			cancel()
			s.denied[question] = answer{err == nil && !review.Status.Allowed, s.Judge.Clock.Now()}
		}
		if !s.denied[question].stands {
			return false
		}
	}
	return true
}

// sourceAppeared looks for a source that the index cannot watch, and would only find in the next sweep.
func (s *search) sourceAppeared(w want) bool {
	kind, _ := s.Catalog.ByKind(w.source.GroupKind)
	if w.source.Name == "" || s.Index.Unwatched(w.Policy)[kind.GroupResource()] == nil {
		return false
	}
	if s.due(s.lacking[w.source], true) {
		found, err := s.Reader.GetMetadata(s.ctx, kind.Preferred(), w.source.Namespace, w.source.Name)
		s.lacking[w.source] = answer{found == nil || err != nil, s.Judge.Clock.Now()}
	}
	return !s.lacking[w.source].stands
}
