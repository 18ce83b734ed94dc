package remedies

import (
	"cmp"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// This file has the remedies for what gpol-reaper cannot decide, or cannot do.

// Grant gives gpol-reaper the permissions that the policies call for. A tenant's policy adds to those, so a person reads them first.
func (s Site) Grant() report.Steps {
	const file, role = "gpol-reaper-rbac.yaml", "gpol-reaper:policies"
	return steps(
		look("Write out the rules that the policies need:", "gpol-reaper rbac > "+file),
		run("Read them, and apply them:", "kubectl apply -f "+file),
		run("Bind them:", Shell("kubectl", "create", "clusterrolebinding", role, "--clusterrole="+role, "--serviceaccount="+s.Namespace+":gpol-reaper",
			"--dry-run=client", "-o", "yaml")+" | kubectl apply -f -"),
	)
}

func grant(p problem) report.Steps {
	switch {
	case p.Reason == api.PermissionDenied:
		return p.Grant()
	case p.OwnReads:
		return say("If the read was forbidden, run this as a user who may read what the message names. Otherwise run it again.")
	case strings.Contains(p.Message, "forbidden"):
		return p.Grant()
	}
	return say("Wait, since it is tried again. If it lasts, the dashboard's Policies page shows any permission that is missing.")
}

func correctPolicy(p problem) report.Steps {
	// A trigger that has nothing names no downstream.
	return steps(look("See what fails:", Explain(cmp.Or(p.Downstream, p.Trigger))),
		run("Correct what the policy reads, its exception, or the policy:", kubectl("edit", policyObject(p.Policy))))
}

func removeRefusal(p problem) report.Steps {
	return look("Remove the cause in the message, or exempt gpol-reaper's ServiceAccount from it. It is then deleted within one sweep interval. To test that:", kubectl("delete", p.Downstream, "--dry-run=server"))
}

func mendFinalizer(p problem) report.Steps {
	return look("Fix the controller behind each finalizer:", kubectl("get", p.Downstream, "-o", "jsonpath={.metadata.finalizers}"))
}

func reachGate(problem) report.Steps {
	return look("Let the API server reach the gate, past any NetworkPolicy or firewall. See where it calls, and for whom:",
		"kubectl get validatingwebhookconfiguration,mutatingwebhookconfiguration gpol-reaper --ignore-not-found -o yaml")
}

func findWriter(p problem) report.Steps {
	return look("Turn the gate on, or stop whatever else writes it:", kubectl("get", p.Downstream, "--show-managed-fields", "-o", "jsonpath={.metadata.managedFields[*].manager}"))
}

func findDeleter(p problem) report.Steps {
	return look("Stop whatever deletes it. See when that happened:", p.here("history"))
}

func endAlert(p problem) report.Steps {
	save := say("Save the data if it is still terminating, or restore it from a backup.")
	if p.record == nil {
		return save
	}
	return steps(save, run("Then end the alert:", Shell("kubectl", "delete", "cleanup", p.record.Name, "-n", p.Namespace)))
}
