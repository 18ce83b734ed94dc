package records

import (
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Retry has a subject's failed records tried once without their backoff, because what made them fail is seen to be gone.
func (l *Loop) Retry(subject downstream.Subject) {
	for _, c := range l.open(subject) {
		if c.Status.Phase == api.Failed {
			l.retries.Store(c.UID, c.Status.Attempts)
		}
	}
	l.Poke(subject)
}

// RetryPolicy is Retry for all that have failed under a policy.
func (l *Loop) RetryPolicy(policy string) {
	for _, c := range l.Store.All() {
		if c.Spec.Policy.String() == policy && c.Status.Phase == api.Failed {
			l.Retry(downstream.SubjectOf(c))
		}
	}
}

// Retrying reports whether the record has made no attempt since Retry.
func (l *Loop) Retrying(d *Draft) bool {
	attempts, asked := l.retries.Load(d.UID)
	return asked && attempts == d.Status.Attempts
}
