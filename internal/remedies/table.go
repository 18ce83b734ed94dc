package remedies

import (
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// row has the reasons that a person acts on in the same way.
type row struct {
	causes []cause
	// remedy is nil if there is nothing to do.
	remedy func(problem) report.Steps
	// before is what to make sure of before a hold is approved. beforeRepair takes its place for drift.
	before, beforeRepair string
	// tenant is set if a namespace's users can do more than ask.
	tenant tenantRemedy
}

// cause is in Markdown. Tenants read its first sentence, so that must not speak of a message or of the server's settings.
type cause struct {
	reason api.Reason
	text   string
}

// section is a part of docs/reasons.md, which shows its remedies for an object in that state.
type section struct {
	title, intro string
	state        State
	rows         []*row
}

func always(text string) func(problem) report.Steps {
	return func(problem) report.Steps { return say(text) }
}

var table = []section{
	{"Deleted", "If that was a mistake, make the trigger match again, and the object comes back.", Orphan, []*row{{
		causes: []cause{
			{api.TriggerUnmatched, "The trigger fails a rule, a selector or a condition, or was seen to lose a key that a condition reads."},
			{api.TriggerGone, "The API server said that the trigger does not exist."},
			{api.Surplus, "The trigger matches, and no longer generates this object."},
		},
	}}},

	{"Held", "[Approve or keep](approvals.md) a held object. A hold also ends by itself when its cause does, except for the budget. A leftover has no Cleanup, so you " +
		"prune it with `--kinds`, or delete it. If everything is held as `UnprovenOrigin`, see [Troubleshooting](troubleshooting.md).", Orphan, []*row{{
		causes: []cause{{api.ProtectedKind, "Objects of its kind are deleted only on approval. By default these are Namespaces, volumes and CRDs."}},
		before: "Save the data.", beforeRepair: "Save the data, since the new object has none of it.", remedy: release,
	}, {
		causes: []cause{
			{api.ConfirmRequired, "The policy, the trigger or the object has `gpol-reaper.io/cleanup=confirm`."},
			{api.BadAnnotation, "The annotation `gpol-reaper.io/cleanup` or `gpol-reaper.io/delay` has a value that is not valid there."},
			{api.UnapprovedOverride, "The trigger or the object has the annotation `gpol-reaper.io/cleanup`, and [access is at stake](approvals.md#who-may-keep-an-object). Kyverno may still delete it."},
			{api.Delayed, "The [delay](gate.md#the-delay) before its deletion has not run out."},
			{api.NoUpdateRule, "The trigger lost its match, and Kyverno would not generate the object again. The policy does not list UPDATE or has admission off, " +
				"and has no backfill, or `resourceFilters` cover the trigger."},
		},
		before: "Check that nobody needs it.", beforeRepair: "Check that it can be missing for a moment.", remedy: release,
	}, {
		causes: []cause{{api.MissingKey, "A condition fails with \"no such key\", and gpol-reaper did not see the key go. To avoid this, write `labels[?'k'].orValue('')`."}},
		before: "Check the condition for a typo.", remedy: release,
	}, {
		causes: []cause{
			{api.PossibleSharer, "Another trigger or policy may want the same object. It cannot be evaluated, or its kind may not be listed; `cleanup=auto` does not lift the latter."},
			{api.PossiblyRenamed, "The trigger wants another object of this kind that does not exist. A mutating webhook may have renamed it to this one."},
			{api.UnprovenDeletion, "The gate refused Kyverno's deletion, and now gpol-reaper cannot tell whether the object is wanted."},
		},
		before: "Check that the trigger or policy in the message does not need it.", remedy: release,
	}, {
		causes: []cause{{api.UnprovenOrigin, "It has Kyverno's labels, but may not be Kyverno's. It is a copy, or has a ClusterPolicy's label too, " +
			"or Velero restored it and nobody saw its trigger go. `cleanup=auto` does not lift this."}},
		before: "Check who made it, and that they do not need it.", beforeRepair: "Check who made it, and save what they put in it.", remedy: release,
	}, {
		causes: []cause{{api.OverBudget, "A sweep found more to change at once than the policy's [budget](how-it-works.md#the-budget) allows."}},
		before: "Check the last edit of the policy and of what it looks up.", remedy: release,
	}, {
		causes: []cause{{api.ObserveMode, "gpol-reaper only observes. No approval releases this."}},
		remedy: always("When the findings are right, set the chart's value `mode=enforce`."),
		tenant: tenantIsTold("If this is not as it should be, tell the cluster's administrators before they let gpol-reaper act."),
	}}},

	{"Kept: it is no orphan", "", Orphan, []*row{{
		causes: []cause{
			{api.Wanted, "Its trigger, or one of the same name, matches and generates it."},
			{api.WantedByOther, "Another trigger or policy generates the same object. It goes when the last of them leaves."},
			{api.GeneratedOnDelete, "The policy generates on DELETE or CONNECT, and the trigger is gone."},
			{api.TriggerTerminating, "The trigger is being deleted, and its finalizers may need the object. It goes when the trigger has."},
			{api.NamespaceTerminating, "Kubernetes is deleting its namespace."},
			{api.NotGenerated, "It is a ClusterPolicy's, or a controller passed the labels on to it, or its labels now name someone else."},
		},
	}}},

	{"Kept: it is an orphan", "These get no Cleanup. `audit` and the dashboard list them.", Orphan, []*row{{
		causes: []cause{
			{api.PolicyGone, "No policy has the name on its labels. Migrations, re-applies and uninstalls all look like this."},
			{api.ClusterPolicyGone, "The ClusterPolicy or Policy that generated it was deleted. If a policy wants the object, you [adopt](migrating.md) it instead."},
		},
		remedy: policyGone, tenant: tenantDeletes,
	}, {
		causes: []cause{
			{api.NotSynchronized, "The policy, or a namespaced one of the same name, has `synchronize` off."},
			{api.TriggerUnreadable, "The trigger was a request such as `pods/exec`, its kind is no longer served, or the labels do not name it. This counts as undecided."},
		},
		remedy: deleteByHand, tenant: tenantDeletes,
	}, {
		causes: []cause{{api.CleanupOff, "The policy, the trigger or the object has `gpol-reaper.io/cleanup=off`, or someone asked to [keep](approvals.md#keeping-an-object) the object."}},
		remedy: cleanupOff, tenant: tenantIsTold("Nothing, if it is meant to stay. Otherwise remove that annotation if it is yours, or tell the cluster's administrators."),
	}, {
		causes: []cause{
			{api.Terminating, "It would be held, but something else, usually Kyverno, has begun to delete it."},
			{api.WantedTerminating, "A trigger wants it, but something has begun to delete it. It is generated again without its data."},
		},
		remedy: always(saveNow), tenant: tenantIsTold(saveNow),
	}}},

	{"Undecided", "", Orphan, []*row{{
		causes: []cause{
			{api.VerdictUnknown, "gpol-reaper cannot tell whether the trigger matches. A condition fails, goes over a limit or " +
				"[cannot be repeated](compatibility.md#inputs-that-cannot-be-repeated), or a PolicyException covers the trigger."},
			{api.SetIncomplete, "The trigger matches, but gpol-reaper cannot tell what it wants. `generate` fails, goes over a limit or cannot be repeated."},
			{api.PolicyBroken, "The policy does not compile."},
		},
		remedy: correctPolicy,
	}, {
		causes: []cause{
			{api.ReadFailed, "A read of the object, the trigger, the policy or a looked-up object failed. Unless it was forbidden, wait. A Cleanup is Failed after 15 s of this."},
			{api.PermissionDenied, "gpol-reaper may not delete the object. The chart can [grant](permissions.md) the rules too."},
		},
		remedy: grant,
	}, {
		causes: []cause{{api.IndexNotReady, "It is not yet known who else wants the object. A watch is catching up, or lookups are under way."}},
		remedy: always("Wait. If it lasts, the dashboard's Orphans page names the resource."),
	}}},

	{"Waiting, withdrawn or failed", "A Failed Cleanup is retried, at longer and longer intervals up to `--sweep-interval`, for as long as it is true.", Orphan, []*row{{
		causes: []cause{
			{api.AwaitingUpdate, "The webhook saw an update that no watch has seen land yet."},
			{api.NeverLanded, "The update did not land within 10 s, or the trigger moved on without it. If it lands later, it gets a Cleanup of its own."},
			{api.Superseded, "Another Cleanup of the same trigger took over, usually for a later change."},
		},
	}, {
		causes: []cause{
			{api.DeleteRefused, "A webhook or the API server refused the deletion."},
			{api.DeleteFailed, "The deletion kept failing."},
		},
		remedy: removeRefusal,
	}, {
		causes: []cause{{api.ForeignFinalizer, "The object is deleted, and waits for a finalizer that is not ours. gpol-reaper never removes one. Failed after 15 s."}},
		remedy: mendFinalizer,
	}, {
		causes: []cause{{api.GateUnreachable, "Kyverno puts the object back each time, because the API server cannot reach [the gate](gate.md). " +
			"After three returns, it is deleted again at intervals that grow from 15 s to an hour."}},
		remedy: reachGate,
	}, {
		causes: []cause{{api.KeepsComingBack, "Something creates the object again each time. That is Kyverno with the gate off, a GitOps tool or a controller."}},
		remedy: findWriter,
	}, {
		causes: []cause{{api.HoldLost, "Something other than gpol-reaper deleted an object that was held or to be kept."}},
		remedy: endAlert, tenant: tenantIsTold("If you need it, save its data while it is still terminating, or restore it from a backup."),
	}}},

	{"Missing", "Where Kyverno [cannot safely be asked](missing.md#backfill), the remedy updates the trigger instead.", Missing, []*row{{
		causes: []cause{
			{api.Missing, "A wanted object does not exist, and no cause was found."},
			{api.OlderThanPolicy, "The trigger is older than the policy, which has `generateExisting` off."},
		},
		remedy: backfill, tenant: tenantUpdates,
	}, {
		causes: []cause{{api.KyvernoNotPermitted, "Kyverno's background controller may not create that kind."}},
		remedy: permitKyverno,
	}, {
		causes: []cause{
			{api.RequestFailed, "Kyverno tried, and failed."},
			{api.SourceMissing, "An object that the policy clones or reads does not exist."},
			{api.NamespaceMissing, "The namespace that it belongs in does not exist."},
		},
		remedy: removeCause,
	}, {
		causes: []cause{{api.MayBeExcluded, "Kyverno may have been [told to ignore](missing.md#what-kyverno-leaves-out) whoever wrote the trigger, so it is not asked."}},
		remedy: updateUnexcluded,
	}}},

	{"Unadopted", "", Unadopted, []*row{{
		causes: []cause{{api.ClusterPolicyExists, "It belongs to a ClusterPolicy or Policy that still exists."}},
		remedy: adoptFrom,
	}, {
		causes: []cause{{api.Unlabelled, "No policy generated it, so Kyverno leaves it alone."}},
		remedy: adoptNamed,
	}}},

	{"Repairs", "", Missing, []*row{{
		causes: []cause{
			{api.Restored, "It exists again."},
			{api.NoLongerWanted, "The trigger stopped wanting it meanwhile."},
			{api.Repaired, "Kyverno updated it when asked."},
			{api.Replaced, "It was deleted, and Kyverno generated it with the new contents."},
			{api.InSync, "It came right before gpol-reaper asked for anything."},
		},
	}, {
		causes: []cause{{api.Unrepairable, "Kyverno did not generate or update it, or [asking would not be safe](how-it-works.md#repair)."}},
		remedy: askAgain,
	}, {
		causes: []cause{{api.RepairFight, "It was repaired five times in 30 minutes, so the next repair waits from 1 to 10 minutes. " +
			"Without the gate, Kyverno 1.19 deletes it on each update under a policy without UPDATE."}},
		remedy: findDeleter, tenant: tenantIsTold("If you or one of your tools delete it, stop. Otherwise tell the cluster's administrators."),
	}}},

	{"Drifted", "A replacement is also subject to the holds above.", Drifted, []*row{{
		causes: []cause{
			{api.Drifted, "Kyverno is being asked to mend it."},
			{api.ReportOnly, "Its drift is only reported. That is `drift=report`, or observe mode."},
			{api.UnprovenGeneration, "Nothing [proves](how-it-works.md#repair) that Kyverno generated for its trigger. Kyverno's hourly pass usually brings that proof."},
			{api.ChangedBack, "It was repaired, and something keeps changing it back. The message names the field and its manager."},
		},
		remedy: repair, tenant: tenantIsTold("If you or one of your tools changed those fields, undo that. Otherwise ask the cluster's administrators to repair it, if it stays listed."),
	}, {
		causes: []cause{{api.RandomValue, "A repair would also make a new random value, such as a password."}},
		before: "Check that the random value may change.", remedy: release,
	}, {
		causes: []cause{{api.ReplacedOnApproval, "No update can mend it, and deleting it may lose something."}},
		before: "Save what the policy does not render.", remedy: release,
	}}},
}

const saveNow = "Save the data now. The deletion cannot be undone."

// rows is the table by reason. Remedies read it, so it cannot be set where it is declared.
var rows = map[api.Reason]*row{}

func init() {
	for _, s := range table {
		for _, r := range s.rows {
			for _, c := range r.causes {
				rows[c.reason] = r
			}
		}
	}
}
