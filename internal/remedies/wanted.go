package remedies

import (
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// This file has the remedies for a wanted object that is missing, is not its policy's, or has drifted.

// generate has Kyverno generate what is missing. lead begins its sentence.
func (p problem) generate(lead string) report.Steps {
	switch {
	case !p.Particulars.NoBackfill:
		return run(lead+" generate it:", p.only("backfill"))
	case p.Particulars.NoUpdate:
		return say(lead + " create the trigger again, or add UPDATE to the policy and update the trigger.")
	}
	return run(lead+" update the trigger, which renders all of its objects anew:", touch(p.Trigger))
}

func backfill(p problem) report.Steps {
	if p.Action == report.Generate {
		return p.generate("A server in enforce mode sees to this. Without one,")
	}
	return p.generate("If the trigger should have it,")
}

func removeCause(p problem) report.Steps {
	first := say("Remove the cause in the message.")
	switch p.Reason {
	case api.SourceMissing:
		first = say("Create `" + Shell(Target(p.Particulars.Source)...) + "`.")
	case api.NamespaceMissing:
		first = run("Unless the policy is wrong, create it:", Shell("kubectl", "create", "namespace", p.Downstream.Namespace))
	}
	return steps(first, p.generate("Then"))
}

func permitKyverno(p problem) report.Steps {
	resource := p.Particulars.Resource.String()
	role := "kyverno:generate-" + resource
	return steps(
		run("Create a role:", Shell("kubectl", "create", "clusterrole", role, "--verb=get,list,watch,create,update,delete", "--resource="+resource)),
		run("Give it to Kyverno:", Shell("kubectl", "label", "clusterrole", role, "rbac.kyverno.io/aggregate-to-background-controller=true")),
		p.generate("Then"),
	)
}

func updateUnexcluded(p problem) report.Steps {
	p.Particulars.NoBackfill = true
	return steps(say("Nothing, if that is so."), p.generate("Otherwise, as a user that Kyverno does not exclude,"))
}

// adoptFrom prints no command that deletes the old policy. Run too early, that would take the objects along.
func adoptFrom(p problem) report.Steps {
	switch {
	case p.state == Leftover:
		return say("Do not delete the old policy before `adopt --from` says that you can. After that, `prune` removes this.")
	case p.Particulars.Copied:
		return steps(say("Kyverno did not write its labels, so check who made it."),
			run("If they do not need it, delete it:", kubectl("delete", p.Downstream)), p.generate("Then"))
	case p.Particulars.ClusterPolicy.Name == "":
		return say("Leave it with the ClusterPolicy. Have the namespaced policy generate another name.")
	}
	return steps(run("Hand it over:", p.adopt("--from", p.Particulars.ClusterPolicy.String())),
		say("Delete the old policy only when that says you can, or its objects go with it."))
}

func adoptNamed(p problem) report.Steps {
	return run("If the policy may overwrite it, hand it over:", p.adopt(Target(p.Downstream)...)+backup(p.Policy))
}

func askAgain(p problem) report.Steps {
	ask := p.only("backfill")
	if p.state == Drifted {
		ask = p.here("repair")
	}
	return steps(say("Remove the cause in the message, if it names one."), run("Then ask again:", ask),
		instead("If that skips it, and the policy lists UPDATE, update the trigger, which renders all of its objects anew:", touch(p.Trigger)))
}

func repair(p problem) report.Steps {
	if p.Particulars.WouldHold {
		return steps(look("See what differs:", p.diff()),
			run("Its repair needs an approval, which takes a server in enforce mode. Have that repair all of this policy's drift:",
				kubectl("annotate", policyObject(p.Policy), "--overwrite")+" "+annotation.DriftKey+"="+string(annotation.DriftRepair)),
			look("Then see how to approve it:", Explain(p.Downstream)))
	}
	text := "If the trigger should have what the policy renders, repair it:"
	switch p.Reason {
	case api.Drifted:
		text = "A server in enforce mode repairs it. Without one:"
	case api.ChangedBack:
		text = "Stop whatever changes it, or have the policy render that. Then:"
	}
	return steps(look("See what differs:", p.diff()), run(text, p.here("repair")))
}
