// Package judge gathers the facts about a trigger's downstreams, from the indexes
// or by live reads, and has package decide rule on them.
package judge

import (
	"cmp"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Judge rules on downstreams.
type Judge struct {
	Settings
	Reader   *kube.Reader
	Catalog  *kube.Catalog
	Policies *policies.Store
	Index    *index.Index
	// Kyverno returns the current settings.
	Kyverno func() kyverno.Settings
	// Standing adds what the standing records say about an object.
	Standing func(*decide.Facts) error
	Clock    clock.PassiveClock
}

// Case is a subject, and what its record adds to the facts.
type Case struct {
	Subject downstream.Subject
	// Witnessed is set if a watch saw the change, Under that revision of the policy. LostMatch says that it ended a match.
	Witnessed, LostMatch bool
	Under                v1alpha1.PolicyRef
	By                   decide.Deleter
	// Add, which may be nil, adds what the caller knows about one object.
	Add func(*decide.Facts)
}

// Ruling is a decision, with the facts behind it.
type Ruling struct {
	decide.Decision
	decide.Facts
	// Policies are those of the candidates. There is none if the policy is gone.
	Policies []policies.Policy
}

// Policy names the first candidate, or else the label.
func (r Ruling) Policy() v1alpha1.PolicyRef {
	if r.By == decide.Prune && r.Object.Legacy != nil {
		return *r.Object.Legacy
	} else if len(r.Candidates) == 0 {
		return v1alpha1.PolicyRef{Name: r.Object.Subject.Policy}
	}
	return r.Candidates[0].Policy
}

// Trigger names the one that exists, or else the one that the labels name.
func (r Ruling) Trigger() v1alpha1.ObjectRef {
	return cmp.Or(r.First().Trigger.Ref, downstream.RefOf(r.Object.Subject.Trigger, r.Object.TriggerVersion, r.Object.TriggerUID))
}

// First returns the first candidate, or an empty one.
func (r Ruling) First() decide.Candidate {
	if len(r.Candidates) == 0 {
		return decide.Candidate{}
	}
	return r.Candidates[0]
}

// Finding is the ruling as it is shown.
func (r Ruling) Finding() report.Finding {
	return report.Finding{
		Policy: r.Policy(), Trigger: r.Trigger(), Downstream: r.Object.Ref(),
		Action: string(r.Action), Reason: r.Reason, Message: r.Message, Particulars: r.particulars(), Terminating: r.Object.DeletedAt != nil,
	}
}

// source is where the facts come from: the indexes, or the API server.
type source interface {
	// policies returns the cluster policy of the object's label and its tenant's, where they exist.
	policies(o *downstream.Object) ([]policies.Policy, error)
	// evaluate fills in Trigger, Verdict, Wanted and SourceGone.
	evaluate(p *cel.Policy, o *downstream.Object) decide.Candidate
	terminating(namespace string) (bool, error)
	compare(*decide.Facts)
}

func (j *Judge) rule(c Case, objects []*downstream.Object, from source) []Ruling {
	rulings := make([]Ruling, len(objects))
	for i, o := range objects {
		r := &rulings[i]
		r.Facts = decide.Facts{Object: o, By: c.By, Protected: j.Protects(o.GroupKind), Observe: j.Observe, Now: j.Clock.Now(), Witnessed: c.Witnessed}
		if c.Add != nil {
			c.Add(&r.Facts)
		}
		if err := j.Standing(&r.Facts); err != nil {
			r.UnknownSharers = append(r.UnknownSharers, decide.UnknownSharer{Why: "the requests to keep objects are not known: " + err.Error()})
		}
		var policyErr, namespaceErr error
		if o.Origin != downstream.Foreign {
			r.Policies, policyErr = from.policies(o)
			r.Policies = j.owners(o, r.Policies)
		}
		r.NamespaceTerminating, namespaceErr = from.terminating(o.Namespace)
		if err := cmp.Or(policyErr, namespaceErr); err != nil {
			r.ReadError = err.Error()
		}
		r.Overrides = j.overrides(r.Policies)
		for _, p := range r.Policies {
			r.Candidates = append(r.Candidates, j.complete(from.evaluate(p.Policy, o), c, o, p))
		}
		// More facts about others can only make for more care, and these are the costly ones.
		if r.Decision = decide.Decide(r.Facts); r.Proof != decide.NoOrphan {
			j.addOthers(&r.Facts, r.Action != decide.Keep)
			if r.OwedUnder != nil && (!c.Witnessed || c.Under != r.Policy()) {
				j.addMistyped(&r.Facts)
			}
			r.Decision = decide.Decide(r.Facts)
		}
		// Refusing Kyverno for a sharer's sake must not keep the access of the trigger that left.
		if r.By == decide.Kyverno && r.Reason == v1alpha1.WantedByOther && decide.KeepsAccess(o.GroupKind) {
			from.compare(&r.Facts)
			r.Decision = decide.Decide(r.Facts)
		}
	}
	return rulings
}

// overrides is the cluster policy's, if there is one of that name: a tenant's namesake has no say.
func (j *Judge) overrides(named []policies.Policy) annotation.Overrides {
	i := max(0, slices.IndexFunc(named, func(p policies.Policy) bool { return p.Namespace == "" }))
	if len(named) == 0 || named[i].Overrides.Invalid() {
		return j.Overrides
	}
	return cmp.Or(named[i].Overrides, j.Overrides)
}

// complete adds what needs no evaluation.
func (j *Judge) complete(candidate decide.Candidate, c Case, o *downstream.Object, p policies.Policy) decide.Candidate {
	var resource schema.GroupResource
	if kind, served := j.Catalog.ByKind(o.Subject.Trigger.GroupKind); served {
		resource = kind.GroupResource()
	}
	on := func(operation admissionregistrationv1.OperationType) bool { return p.GeneratesOn(operation, resource) }
	candidate.Policy, candidate.Broken, candidate.Synchronized = policies.Ref(p.Policy), p.Err != nil, p.Synchronized
	candidate.Cleanup, candidate.Delay, candidate.BadDelay = p.Cleanup, p.Delay.Or(j.Delay), p.Delay.Invalid
	candidate.RendersCleanup = p.RendersCleanup
	candidate.GeneratesOnUpdate = ((p.Admission && on(admissionregistrationv1.Update)) || (p.Backfills() && on(admissionregistrationv1.Create))) &&
		!j.filtered(o.Subject.Trigger, o.TriggerVersion)
	candidate.GeneratesOnDelete = on(admissionregistrationv1.Delete) || on(admissionregistrationv1.Connect)
	candidate.Witnessed = c.LostMatch && c.Under == candidate.Policy
	candidate.Trigger.Namesake = candidate.Trigger.Ref.UID != o.TriggerUID
	candidate.MissingSibling = !slices.Contains(candidate.Wanted.Keys, o.Key) && slices.ContainsFunc(candidate.Wanted.Keys, func(key cel.Key) bool {
		return key.GroupKind == o.GroupKind && j.Index.Downstream(key) == nil
	})
	return candidate
}

// filtered reports whether Kyverno's resourceFilters make it ignore a trigger.
func (j *Judge) filtered(trigger cel.Key, version string) bool {
	return j.Kyverno().Filters(trigger.WithVersion(version), trigger.Namespace, trigger.Name)
}

// unreadable says why a trigger can never be read, or returns "".
func (j *Judge) unreadable(trigger cel.Key) string {
	switch kind, served := j.Catalog.ByKind(trigger.GroupKind); {
	case !served || !kind.Watchable:
		return fmt.Sprintf("the cluster does not store a kind %q", trigger.GroupKind)
	case trigger.Name == "":
		return "the labels do not name it, and no trigger has their UID"
	case kind.Namespaced != (trigger.Namespace != ""):
		return "the labels do not give its namespace correctly"
	}
	return ""
}
