package remedies

import (
	"regexp"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// This file has what the users of one namespace are told. They cannot run our commands, or read a
// finding's message, and they learn no name from another namespace.

var link = regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`)

// Cause is the first sentence of a reason's cause. It names no object, and no setting of the server.
func Cause(reason api.Reason) string {
	if r := rows[reason]; r != nil {
		for _, c := range r.causes {
			if c.reason == reason {
				first, _, _ := strings.Cut(link.ReplaceAllString(c.text, "$1"), ". ")
				return strings.TrimSuffix(first, ".") + "."
			}
		}
	}
	return ""
}

// Gloss is the reason with its Cause.
func Gloss(reason api.Reason) string {
	if cause := Cause(reason); cause != "" {
		return string(reason) + ": " + cause
	}
	return string(reason) + "."
}

// ForTenant returns what the users of a namespace can do about a finding.
func ForTenant(namespace string, state State, f report.Finding) string {
	r := rows[f.Reason]
	switch {
	case r == nil || r.remedy == nil:
		return "Nothing."
	case r.tenant != nil:
		if steps := r.tenant(namespace, problem{Finding: f, state: state}); steps != nil {
			return steps.String()
		}
	case r.before != "" && state == Orphan:
		return "If you still need it, save its data, and ask the cluster's administrators to keep it. Otherwise ask them to approve its deletion."
	case r.before != "":
		return "Save anything in it that the policy does not render, and ask the cluster's administrators to approve its repair."
	}
	return "Tell the cluster's administrators, who can see the details and mend it."
}

// tenantRemedy returns nil if there is nothing that they can do themselves.
type tenantRemedy func(namespace string, p problem) report.Steps

func tenantIsTold(text string) tenantRemedy {
	return func(string, problem) report.Steps { return say(text) }
}

func tenantDeletes(namespace string, p problem) report.Steps {
	if p.state != Orphan || p.Downstream.Namespace != namespace || p.Particulars.PruneSkips == api.CleanupOff {
		return nil
	} else if p.protected() {
		return run("If you no longer need it or its data, delete it:", kubectl("delete", p.Downstream))
	}
	return run("If you no longer need it, delete it:", kubectl("delete", p.Downstream))
}

func tenantUpdates(namespace string, p problem) report.Steps {
	if p.Action == report.Generate {
		return say("Nothing. Kyverno is being asked for it.")
	} else if p.Trigger.Namespace != namespace || p.Particulars.NoUpdate {
		return nil
	}
	return run("If you need it, update its trigger, which renders all of that trigger's objects anew:", touch(p.Trigger))
}
