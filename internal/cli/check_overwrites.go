package cli

import (
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// overwrites warns where Kyverno writes over something that users expect to last.
func overwrites(p policies.Policy) []string {
	if p.Err != nil {
		return []string{}
	}
	random := slices.Contains(p.Unrepeatable(), "random")
	onUpdate := p.Admission && slices.ContainsFunc(policies.TriggerResources(p.Policy), func(r schema.GroupResource) bool {
		return p.GeneratesOn(admissionregistrationv1.Update, r)
	})
	switch {
	case p.Synchronized && random:
		when := "in each hourly pass"
		if onUpdate {
			when += " and on each update of the trigger"
		}
		return []string{"it is synchronized and calls random(), so Kyverno writes a new value " + when + ". " +
			"For a password that lasts, generate it in a policy that is not synchronized and lists only CREATE."}
	case !p.Synchronized && onUpdate:
		lost := "edits are lost"
		if random {
			lost += " and random() gives a new value"
		}
		return []string{"it is not synchronized but lists UPDATE, so Kyverno 1.19 renders its objects again on each update of the trigger: " + lost + ". " +
			"List only CREATE if they must last."}
	}
	return []string{}
}
