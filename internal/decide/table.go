package decide

// Deleter is who would delete an object. Its zero value is our cleanup.
type Deleter uint8

// The deleters.
const (
	Cleanup Deleter = iota
	// Owed is our cleanup, for a deletion that the gate once refused Kyverno. Kyverno alone would
	// have made it, so our own doubts about the trigger do not hold it.
	Owed
	// Kyverno is at the gate.
	Kyverno
	Prune
	// Replace deletes an object to have it generated again.
	Replace
	// Drift does the same to a downstream whose contents no update can mend.
	Drift
	// Adopt deletes nothing, but takes an object from the policy on its labels.
	Adopt
)

type deleters uint8

const (
	cleanup deleters = 1 << iota
	owed
	kyverno
	prune
	replace
	drift
	adopt

	ours     = cleanup | owed
	everyone = ours | kyverno | prune | replace | drift
)

// table has every rule about deleting a downstream. The first that finds its case, and that names the deleter,
// decides: it stops those whom it binds, and ends the search for those whom it lets through. If none does, the
// object is deleted. An approval skips a rule that would hold the object, and no other.
var table = []struct {
	rule        rule
	binds, lets deleters
}{
	// Whose object is it?
	{rule: readFailed, binds: everyone | adopt},
	{rule: notGenerated, binds: ours | prune | drift, lets: kyverno},
	{rule: namespaceTerminating, binds: ours | prune | replace | drift, lets: kyverno},
	{rule: onlyObserving, lets: kyverno},
	{rule: policyExists, binds: prune | replace | adopt},
	{rule: policyDeleted, binds: owed, lets: kyverno},

	// Does a trigger want it?
	{rule: wanted, binds: ours | kyverno},
	{rule: wantedByOther, binds: ours | kyverno | prune},
	{rule: triggerUnread, binds: ours},
	{rule: notProvenOrphan, binds: cleanup},
	{rule: ownerMayWant, binds: drift},

	// Is it meant to stay?
	{rule: notSynchronized, binds: ours | drift},
	{rule: cleanupOff, binds: everyone},
	{rule: indexNotReady, binds: cleanup | prune | replace},

	// Must a person look first?
	{rule: unprovenOrigin, binds: ours | prune | replace | drift},
	{rule: sharersUnlisted, binds: ours | prune},
	{rule: confirmRequired, binds: everyone},
	{rule: protectedKind, binds: ours | kyverno | replace},
	{rule: replacedOnApproval, binds: drift},
	{rule: unapprovedOverride, binds: cleanup | prune | replace | drift},
	{rule: unprovenDeletion, binds: owed},
	{rule: restored, binds: cleanup | drift},
	{rule: noUpdateRule, binds: cleanup},
	{rule: missingKey, binds: cleanup | drift},
	{rule: possibleSharer, binds: ours | prune},
	{rule: possiblyRenamed, binds: cleanup},
	{rule: overBudget, binds: cleanup},
	{rule: kindNotNamed, binds: prune},
	// After those, so that a hold which needs a person shows at once.
	{rule: delayed, binds: ours | kyverno | drift},

	// On these two the gate fails open, unless the kind is protected. So they come after all that it can refuse for sure.
	{rule: triggerUnread, binds: kyverno},
	{rule: indexNotReady, binds: owed | kyverno},

	{rule: observeMode, binds: ours},
}
