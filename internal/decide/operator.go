package decide

import (
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// This file has the rules about what the operator asked for.

// request is one value of gpol-reaper.io/cleanup that concerns the object, and where it stands.
type request struct {
	value annotation.Cleanup
	on    string
	// policy is set if it is on one.
	policy *api.PolicyRef
}

const byRecord, byObject, byTrigger = "the request to keep it", "it", "its trigger"

func notSynchronized(f *Facts, _ Decision) (Decision, bool) {
	for _, c := range f.Candidates {
		if !c.Synchronized {
			return keep(Orphan, api.NotSynchronized, "policy %s is not synchronized", c.Policy), true
		}
	}
	return Decision{}, false
}

func cleanupOff(f *Facts, _ Decision) (Decision, bool) {
	full, _ := f.requests()
	for _, r := range full {
		if r.value == annotation.Off && r.on == byRecord {
			return keep(Orphan, api.CleanupOff, "someone asked to keep it for good"), true
		} else if r.value == annotation.Off {
			return keep(Orphan, api.CleanupOff, "%s has the annotation %s=off", r.on, annotation.Key), true
		}
	}
	return Decision{}, false
}

// KeptBy says what must be taken back before cleanupOff lets the object go.
func KeptBy(f Facts) (by report.KeptBy) {
	full, _ := f.requests()
	for _, r := range full {
		switch {
		case r.value != annotation.Off:
		case r.policy != nil:
			by.Policies = append(by.Policies, *r.policy)
		case r.on == byTrigger:
			by.Trigger = true
		case r.on == byObject:
			by.Object = true
		default:
			// One that was copied from an annotation which has stayed ends with that.
			by.Record = !f.KeepAnnotated || f.Object.Cleanup == annotation.Unset
		}
	}
	return by
}

func confirmRequired(f *Facts, _ Decision) (Decision, bool) {
	full, _ := f.requests()
	for _, r := range full {
		switch {
		case r.value == annotation.Confirm && r.on == byRecord:
			return hold(api.ConfirmRequired, "it was annotated with %s=confirm", annotation.Key), true
		case r.value == annotation.Confirm:
			return hold(api.ConfirmRequired, "%s has the annotation %s=confirm", r.on, annotation.Key), true
		case r.value == annotation.Misspelt:
			return hold(api.BadAnnotation, "%s has a value for %s that is not valid there, which acts as confirm", r.on, annotation.Key), true
		}
	}
	return hold(api.BadAnnotation, "policy %s has a value for %s that is no duration, which acts as confirm", f.Object.Subject.Policy, annotation.DelayKey),
		f.anyPolicy(func(c Candidate) bool { return c.BadDelay })
}

func protectedKind(f *Facts, _ Decision) (Decision, bool) {
	switch {
	case f.By == Replace:
		return hold(api.ProtectedKind, "a %s is never replaced: adopt it in place", f.Object.Kind), f.Protected
	case len(f.Candidates) == 0:
		return hold(api.ProtectedKind, "its policy was deleted, and a %s is only deleted on approval", f.Object.Kind), f.Protected
	}
	return hold(api.ProtectedKind, "a %s is only deleted on approval", f.Object.Kind), f.Protected && !f.auto()
}

func kindNotNamed(f *Facts, _ Decision) (Decision, bool) {
	return hold(api.ProtectedKind, "a %s is only pruned if its kind is named", f.Object.Kind), f.Protected && !f.Named
}

// delayed is for proven orphans only.
func delayed(f *Facts, own Decision) (Decision, bool) {
	var delay time.Duration
	for _, c := range f.Candidates {
		delay = max(delay, c.Delay)
	}
	if delay == 0 || own.Action != Delete {
		return Decision{}, false
	} else if f.OrphanedAt.IsZero() {
		return hold(api.Delayed, "an orphan is kept for the delay of %s", delay), true
	}
	until := f.OrphanedAt.Add(delay)
	d := hold(api.Delayed, "it is kept for the delay of %s, until %s", delay, until.UTC().Format(time.RFC3339))
	d.Until = until
	return d, f.Now.Before(until)
}

func observeMode(f *Facts, own Decision) (Decision, bool) {
	return hold(api.ObserveMode, "observe mode; it would be deleted because %s", deletion(f, own).Message), f.Observe
}

// onlyObserving leaves Kyverno alone, but for protected kinds, what enforce mode has held, and what is kept for good.
// Only a gate that enforce mode has registered is ever asked.
func onlyObserving(f *Facts, own Decision) (Decision, bool) {
	if !f.Observe || f.Enforced || f.Protected {
		return Decision{}, false
	}
	_, off := cleanupOff(f, own)
	return keep(NoOrphan, api.ObserveMode, "gpol-reaper only observes"), !off
}
