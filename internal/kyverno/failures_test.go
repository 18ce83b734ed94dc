package kyverno

import (
	"testing"

	"k8s.io/utils/clock"
)

func TestAConflictDoesNotHideWhyARequestFails(t *testing.T) {
	const (
		frozen   = `ConfigMap "c" is invalid: data: Forbidden: field is immutable`
		collided = `Operation cannot be fulfilled on secrets "s": the object has been modified; please apply your changes to the latest version and try again`
	)
	for name, test := range map[string]struct {
		messages []string
		want     Object
	}{
		"a conflict follows":      {[]string{frozen, collided}, Object{"ConfigMap", "c"}},
		"another failure follows": {[]string{frozen, collided, "forbidden"}, Object{}},
		"only a conflict":         {[]string{collided}, Object{}},
	} {
		r := NewRequests(clock.RealClock{}, nil)
		for _, message := range test.messages {
			r.noteFailure(map[string]any{
				"spec":   map[string]any{"policy": "p", "ruleContext": []any{map[string]any{"trigger": map[string]any{"uid": "1"}}}},
				"status": map[string]any{"state": "Failed", "message": message},
			})
		}
		_, failed := r.Failure("p", "1")
		if got, _ := r.FailedOnImmutable("p", "1"); got != test.want || !failed {
			t.Errorf("%s: it failed (%t) on %v, want %v", name, failed, got, test.want)
		}
	}
}
