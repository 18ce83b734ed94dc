package records

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// These keep a record far below what etcd takes.
const (
	// MaxDownstreams is the most that one record lists. The sweep finds the rest.
	MaxDownstreams = 500
	maxMessage     = 500
	maxExpression  = 2000
	maxSteps       = 2 * api.CutAfter
	maxRequests    = 10
)

// Name is the same wherever it is computed from the same parts. It starts with
// the policy's name so that a list can be read.
func Name(policy string, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(append([]string{policy}, parts...), "\x00")))
	prefix := strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, fmt.Sprintf("%.40s", policy)), "-")
	return strings.TrimPrefix(fmt.Sprintf("%s-%x", prefix, sum[:6]), "-")
}

// At is a time as a record stores it.
func At(t time.Time) *metav1.MicroTime { return &metav1.MicroTime{Time: t.Truncate(time.Microsecond)} }

// Clip shortens a message to what a record stores.
func Clip(message string) string { return fmt.Sprintf("%.*s", maxMessage, message) }

// Turned is the clause of a verdict as a record stores it.
func Turned(v cel.Verdict) *api.Clause {
	if v.Clause == nil || !v.Lapsed() {
		return nil
	}
	return &api.Clause{Field: v.Clause.Field, Name: Clip(v.Clause.Name), Expression: fmt.Sprintf("%.*s", maxExpression, v.Clause.Expression)}
}

// WholeTrigger reports whether a record speaks for every downstream of its
// trigger, and not only for those that it lists.
func WholeTrigger(c *api.Cleanup) bool {
	return c.Spec.Evidence == api.Witnessed && (c.Spec.Reason == api.MatchLost || c.Spec.Reason == api.TriggerDeleted)
}

// Covers reports whether a record that is being carried out speaks for an object of its subject.
func Covers(c *api.Cleanup, key cel.Key) bool {
	if c.Finished() || c.Spec.Evidence == api.Reviewed {
		return false
	}
	return WholeTrigger(c) || Lists(c, key)
}

// Lists reports whether a record names an object.
func Lists(c *api.Cleanup, key cel.Key) bool {
	return EntryOf(c, key) != nil || slices.ContainsFunc(c.Spec.Downstreams, func(ref api.ObjectRef) bool { return downstream.KeyOf(ref) == key })
}

// EntryOf returns the status of one downstream, or nil.
func EntryOf(c *api.Cleanup, key cel.Key) *api.DownstreamStatus {
	for i := range c.Status.Downstreams {
		if e := &c.Status.Downstreams[i]; downstream.KeyOf(e.ObjectRef) == key {
			return e
		}
	}
	return nil
}

// Names spells the first few objects that have an outcome.
func Names(all []api.DownstreamStatus, outcome api.Outcome) string {
	const most = 3
	var names []string
	for _, e := range all {
		if e.Outcome == outcome {
			names = append(names, e.String())
		}
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
