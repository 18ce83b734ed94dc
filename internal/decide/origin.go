package decide

import (
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// This file has the rules about whose object it is.

func readFailed(f *Facts, _ Decision) (Decision, bool) {
	return keep(Undecided, api.ReadFailed, "%s", f.ReadError), f.ReadError != ""
}

func notGenerated(f *Facts, _ Decision) (Decision, bool) {
	o := f.Object
	if f.By == Prune {
		return keep(NoOrphan, api.NotGenerated, "no policy generated it"), o.Legacy == nil && o.Origin == downstream.Foreign
	}
	return keep(NoOrphan, api.NotGenerated, "no GeneratingPolicy generated it"), o.Origin == downstream.Foreign || (o.Origin == downstream.Mixed && len(f.Candidates) == 0)
}

func namespaceTerminating(f *Facts, _ Decision) (Decision, bool) {
	return keep(NoOrphan, api.NamespaceTerminating, "its namespace is terminating, so Kubernetes removes it"), f.NamespaceTerminating
}

func policyExists(f *Facts, _ Decision) (Decision, bool) {
	return keep(NoOrphan, api.Wanted, "policy %s exists", f.Object.Subject.Policy), len(f.Candidates) > 0 || f.LegacyExists
}

// policyDeleted leaves the downstreams of a deleted policy to Kyverno, unless the operator asked for the object itself.
func policyDeleted(f *Facts, own Decision) (Decision, bool) {
	if len(f.Candidates) > 0 {
		return Decision{}, false
	}
	_, off := cleanupOff(f, own)
	_, confirm := confirmRequired(f, own)
	return keep(Orphan, api.PolicyGone, "its policy was deleted"), !off && !confirm && !f.Protected
}

// unprovenOrigin is not lifted by "auto".
func unprovenOrigin(f *Facts, _ Decision) (Decision, bool) {
	switch o := f.Object; {
	case o.Origin == downstream.Mixed && len(f.Candidates) > 0:
		return hold(api.UnprovenOrigin, "it has the labels of a ClusterPolicy as well as of a GeneratingPolicy"), true
	case o.Origin == downstream.Copied, o.LegacyCopied:
		return hold(api.UnprovenOrigin, "Kyverno did not write its labels: it may be a copy, or restored from a backup"), f.By != Replace || !f.Named
	}
	return Decision{}, false
}

// restoring is how long a restore may take to bring back what a condition reads.
const restoring = time.Hour

// restored holds what Velero brought back, managedFields and all, for a trigger that may be yet to come.
// A change that a watch saw is an ordinary revocation, and so is any other once the restore is over.
func restored(f *Facts, _ Decision) (Decision, bool) {
	switch at := f.Object.RestoredAt; {
	case at == nil || f.Witnessed:
		return Decision{}, false
	case f.anyPolicy(func(c Candidate) bool { return c.Trigger.Presence == Gone }):
		return hold(api.UnprovenOrigin, "it was restored from a backup, and nobody saw its trigger go: that may not have been restored yet"), true
	default:
		return hold(api.UnprovenOrigin, "it was restored from a backup less than %s ago, and what its trigger depends on may not be back yet", restoring), f.Now.Sub(at.Time) < restoring
	}
}
