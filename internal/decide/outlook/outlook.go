// Package outlook says, from a policy's text alone, what cleanup it will get.
package outlook

import (
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Of fills in everything that needs no cluster.
func Of(p policies.Policy, settings judge.Settings) report.Policy {
	out := report.Policy{
		Namespace: p.Namespace, Name: p.Name, Synchronized: p.Synchronized,
		TriggerResources: []string{}, Errors: []string{}, MissingPermissions: []report.Permission{},
	}
	for _, resource := range policies.TriggerResources(p.Policy) {
		out.TriggerResources = append(out.TriggerResources, resource.String())
	}
	if p.Err != nil {
		out.Errors = strings.Split(p.Err.Error(), "\n")
	}
	if p.Cleanup == annotation.Misspelt {
		out.Errors = append(out.Errors, "metadata.annotations: "+annotation.Key+" must be auto, confirm or off; until then it acts as confirm")
	}
	if p.Delay.Invalid {
		out.Errors = append(out.Errors, "metadata.annotations: "+annotation.DelayKey+" must be a duration such as 30m or 24h; until then it acts as confirm")
	} else if delay := p.Delay.Or(settings.Delay); delay > 0 {
		out.Delay = delay.String()
	}
	if p.Backfill == annotation.Misspelt {
		out.Errors = append(out.Errors, "metadata.annotations: "+annotation.BackfillKey+" must be auto or off; until then it acts as off")
	}
	if p.Overrides.Invalid() {
		out.Errors = append(out.Errors, "metadata.annotations: "+annotation.OverridesKey+" must be allow or deny; until then it acts as if it were not set")
	}
	if p.Drift.Invalid() {
		out.Errors = append(out.Errors, "metadata.annotations: "+annotation.DriftKey+" must be repair, report or off; until then it acts as report")
	}
	out.Cleaning, out.Why = cleaning(p, settings)
	out.Drift, out.DriftWhy = drift(p, settings)
	return out
}

func drift(p policies.Policy, settings judge.Settings) (annotation.Drift, string) {
	mode := p.Drift.Or(settings.Drift)
	source := "gpol-reaper runs with --drift=" + string(mode)
	if p.Drift.Invalid() {
		source = "its annotation " + annotation.DriftKey + " is misspelt"
	} else if p.Drift != "" {
		source = "it has the annotation " + annotation.DriftKey + "=" + string(mode)
	}
	switch {
	case p.Err != nil:
		return annotation.DriftOff, "Contents are not compared: it does not compile."
	case !p.Synchronized:
		return annotation.DriftOff, "Contents are not compared: it is not synchronized, so its downstreams may be edited."
	case mode == annotation.DriftOff:
		return mode, "Contents are not compared: " + source + "."
	case mode == annotation.DriftReport:
		return mode, "Drift is only reported: " + source + "."
	case settings.Observe:
		return annotation.DriftReport, "Drift is only reported: gpol-reaper runs in observe mode."
	}
	return mode, "Drift is repaired, where Kyverno can do that safely."
}

// Given takes back what the text promises, if what is known of the cluster does not bear it out.
func Given(p report.Policy) report.Policy {
	var why string
	switch {
	case p.Cleaning == report.Never:
		return p
	case len(p.Unseen) > 0:
		why = "Its " + strings.Join(p.Unseen, ", ") + " cannot be listed, so its orphans are not known."
	case len(p.MissingPermissions) > 0:
		why = "gpol-reaper lacks permissions that it needs, so its orphans may stay."
	default:
		return p
	}
	p.Cleaning, p.Why = report.CleaningUnknown, append([]string{why}, p.Why[1:]...)
	return p
}

func cleaning(p policies.Policy, settings judge.Settings) (report.Cleaning, []string) {
	resources := policies.TriggerResources(p.Policy)
	readable := func(r schema.GroupResource) bool { return p.Covers(r.WithVersion("")) }
	on := func(operation admissionregistrationv1.OperationType) bool {
		return slices.ContainsFunc(resources, func(r schema.GroupResource) bool { return p.GeneratesOn(operation, r) })
	}
	switch {
	case p.Err != nil:
		return report.Never, []string{"It does not compile."}
	case !p.Synchronized:
		return report.Never, []string{"It is not synchronized, so its downstreams are meant to stay."}
	case p.Cleanup == annotation.Off:
		return report.Never, []string{"It has the annotation " + annotation.Key + "=off."}
	case !slices.ContainsFunc(resources, readable):
		return report.Never, []string{"Its triggers are subresources, which cannot be read back."}
	case !on(admissionregistrationv1.Create) && !on(admissionregistrationv1.Update):
		return report.Never, []string{"It generates only on DELETE or CONNECT, so its downstreams outlive their triggers."}
	case settings.Observe:
		return report.Never, []string{"gpol-reaper runs in observe mode."}
	}

	var notes []string
	if delay := p.Delay.Or(settings.Delay); delay > 0 {
		notes = append(notes, fmt.Sprintf("An orphan is kept for %s first.", delay))
	}
	if on(admissionregistrationv1.Delete) || on(admissionregistrationv1.Connect) {
		notes = append(notes, "It generates on DELETE or CONNECT, so the downstreams of triggers that are gone stay.")
	}
	if unknown := p.Unrepeatable(); len(unknown) > 0 {
		notes = append(notes, fmt.Sprintf("It reads %s, which cannot be repeated: what depends on that is kept.", strings.Join(unknown, ", ")))
	}
	if unknown := p.UnknownFields(); len(unknown) > 0 {
		notes = append(notes, fmt.Sprintf("It has %s, which gpol-reaper does not know: what a matching trigger seems to generate no longer is kept, and nothing is repaired.", strings.Join(unknown, ", ")))
	}
	if len(p.Lookups()) > 0 {
		notes = append(notes, "What it stops generating because of an object that it looks up is cleaned under the budget.")
	}
	protected, all := protectedOutputs(p.Outputs(), settings)
	verdict := func(c report.Cleaning, why string) (report.Cleaning, []string) {
		return c, append([]string{why}, notes...)
	}
	switch {
	case p.Delay.Invalid:
		return verdict(report.OnApproval, "Its annotation "+annotation.DelayKey+" is not a duration, which acts as confirm.")
	case p.Cleanup == annotation.Auto:
		return verdict(report.Automatic, "It has the annotation "+annotation.Key+"=auto, which lifts the holds.")
	case p.Cleanup == annotation.Confirm:
		return verdict(report.OnApproval, "It has the annotation "+annotation.Key+"=confirm.")
	case p.Cleanup == annotation.Misspelt:
		return verdict(report.OnApproval, "Its annotation "+annotation.Key+" is misspelt, which acts as confirm.")
	case all:
		return verdict(report.OnApproval, "All that it generates is of a protected kind: "+protected+".")
	case (!on(admissionregistrationv1.Update) || !p.Admission) && p.Backfills() && on(admissionregistrationv1.Create):
		return verdict(report.Automatic, "It is synchronized, and a backfill generates a downstream again when its trigger matches again.")
	case !on(admissionregistrationv1.Update), !p.Admission:
		notes = append(notes, "The downstreams of a deleted trigger need no approval.")
		why := "It does not list UPDATE"
		if !p.Admission {
			why = "Its spec.evaluation.admission is disabled"
		}
		return verdict(report.OnApproval, why+", so nothing would generate a downstream again after a lost match.")
	case protected != "":
		notes = append(notes, "These kinds wait for approval: "+protected+".")
	}
	return verdict(report.Automatic, "It is synchronized and lists UPDATE.")
}

func protectedOutputs(outputs []cel.Output, settings judge.Settings) (names string, all bool) {
	var kinds []string
	all = len(outputs) > 0
	for _, output := range outputs {
		for _, held := range settings.HoldKinds {
			if plural, _ := meta.UnsafeGuessKindToResource(held.WithVersion("")); plural.Resource == output.Resource {
				output.Kind = held.Kind
			}
		}
		if !settings.Protects(schema.GroupKind{Group: output.Group, Kind: output.Kind}) {
			all = false
		} else if !slices.Contains(kinds, output.Kind) {
			kinds = append(kinds, output.Kind)
		}
	}
	return strings.Join(kinds, ", "), all
}
