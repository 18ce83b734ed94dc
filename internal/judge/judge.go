// Package judge gathers the facts about a trigger's downstreams, from the indexes
// or by live reads, and has package decide rule on them.
package judge

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// DefaultHoldKinds returns the kinds that wait for approval unless a flag says otherwise.
func DefaultHoldKinds() []string {
	return []string{"Namespace", "PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition.apiextensions.k8s.io"}
}

// Settings are the operator's choices.
type Settings struct {
	// HoldKinds without a group stand for that kind in any group.
	HoldKinds []schema.GroupKind
	Observe   bool
	// Delay is for the policies that have none of their own.
	Delay time.Duration
}

// Protects reports whether a kind always waits for approval.
func (s Settings) Protects(kind schema.GroupKind) bool {
	return slices.ContainsFunc(s.HoldKinds, func(held schema.GroupKind) bool {
		return held.Kind == kind.Kind && (held.Group == "" || held.Group == kind.Group)
	})
}

// Judge rules on downstreams.
type Judge struct {
	Settings
	Index *index.Index
	// Kyverno returns the current settings.
	Kyverno func() kyverno.Settings
}

// Case is a subject, and what its record adds to the facts.
type Case struct {
	Subject downstream.Subject
	// Witnessed is the policy revision under which the trigger was seen to lose its match.
	Witnessed  v1alpha1.PolicyRef
	OverBudget bool
	// Of, which may be nil, returns what is on record about one object.
	Of func(*downstream.Object) OnRecord
}

// OnRecord is what the records say about one object.
type OnRecord struct {
	Approved, KyvernoDeletes bool
	OrphanedAt               time.Time
}

// Ruling is the decision about one downstream.
type Ruling struct {
	decide.Decision
	// IfOverBudget is the decision had the Case been over budget, which is only known after all the rulings.
	IfOverBudget decide.Decision
	Object       *downstream.Object
	// Policies are the candidates. There is none if the policy is gone.
	Policies []policies.Policy
	// Trigger is the first candidate's view, with the UID of the trigger that exists, if one does.
	Trigger v1alpha1.ObjectRef
	Verdict cel.Verdict
	Gone    bool
	// SourceGone is set for a clone whose source was deleted.
	SourceGone bool
}

// Policy names the first candidate, or else the label.
func (r Ruling) Policy() v1alpha1.PolicyRef {
	if len(r.Policies) == 0 {
		return v1alpha1.PolicyRef{Name: r.Object.Subject.Policy}
	}
	return policies.Ref(r.Policies[0].Policy)
}

// view is one policy's reading of the trigger.
type view struct {
	trigger decide.Trigger
	ref     v1alpha1.ObjectRef
	verdict cel.Verdict
	wanted  cel.Set
	// read are the objects that went into wanted. Only a live read knows them.
	read sets.Set[types.UID]
}

// source is where the facts come from: the indexes, or the API server.
type source interface {
	// candidates returns the cluster policy of that name and the tenant's, where they exist.
	candidates(name, tenant string) ([]policies.Policy, error)
	view(p *cel.Policy, o *downstream.Object) view
	terminating(namespace string) (bool, error)
}

func (j *Judge) rule(c Case, objects []*downstream.Object, from source) []Ruling {
	spots, blind := j.Index.BlindSpots()
	rulings := make([]Ruling, 0, len(objects))
	for _, o := range objects {
		var known OnRecord
		if c.Of != nil {
			known = c.Of(o)
		}
		f := decide.Facts{
			Object: o, Protected: j.Protects(o.GroupKind), Observe: j.Observe, Now: time.Now(),
			OverBudget: c.OverBudget, Approved: known.Approved, KyvernoDeletes: known.KyvernoDeletes, OrphanedAt: known.OrphanedAt,
		}
		r := Ruling{Object: o, Trigger: downstream.RefOf(o.Subject.Trigger, o.TriggerVersion, o.TriggerUID)}
		var policyErr, namespaceErr error
		r.Policies, policyErr = from.candidates(o.Subject.Policy, o.Tenant())
		f.NamespaceTerminating, namespaceErr = from.terminating(o.Namespace)
		if err := cmp.Or(policyErr, namespaceErr); err != nil {
			f.ReadError = err.Error()
		}
		for i, p := range r.Policies {
			v := from.view(p.Policy, o)
			f.Candidates = append(f.Candidates, j.candidate(c, o, p, v))
			if r.SourceGone = r.SourceGone || f.Candidates[i].SourceGone; i == 0 {
				r.Trigger, r.Verdict, r.Gone = cmp.Or(v.ref, r.Trigger), v.verdict, v.trigger.Presence == decide.Gone
			}
		}
		j.others(&f, r.Policies, spots)
		if blind != nil {
			f.Syncing = blind.Error()
		}
		r.Decision = decide.Decide(f)
		f.OverBudget = true
		r.IfOverBudget = decide.Decide(f)
		rulings = append(rulings, r)
	}
	return rulings
}

func (j *Judge) candidate(c Case, o *downstream.Object, p policies.Policy, v view) decide.Candidate {
	var resource schema.GroupResource
	if kind, served := j.Index.Catalog.ByKind(o.Subject.Trigger.GroupKind); served {
		resource = kind.GroupResource()
	}
	candidate := decide.Candidate{
		Policy: policies.Ref(p.Policy), Broken: p.Err != nil, Synchronized: p.Synchronized, Cleanup: p.Cleanup,
		Delay: p.Delay.Or(j.Delay), BadDelay: p.Delay.Invalid,
		GeneratesOnUpdate: p.Admission && p.GeneratesOn(admissionregistrationv1.Update, resource) && !j.filtered(o.Subject.Trigger, o.TriggerVersion),
		GeneratesOnDelete: p.GeneratesOn(admissionregistrationv1.Delete, resource) || p.GeneratesOn(admissionregistrationv1.Connect, resource),
		Trigger:           v.trigger, Verdict: v.verdict, Wanted: v.wanted,
	}
	candidate.Witnessed = c.Witnessed == candidate.Policy
	candidate.Trigger.Namesake = v.ref.UID != o.TriggerUID
	candidate.MissingSibling = slices.ContainsFunc(v.wanted.Keys, func(key cel.Key) bool {
		return key.GroupKind == o.GroupKind && j.Index.Downstream(key) == nil
	})
	if o.SourceUID != "" && v.read != nil && !v.read.Has(o.SourceUID) {
		// Otherwise it is plain surplus.
		candidate.SourceGone = v.wanted.Incomplete != "" || slices.Contains(v.wanted.Keys, o.Key)
	}
	return candidate
}

// filtered reports whether Kyverno's resourceFilters make it ignore a trigger.
func (j *Judge) filtered(trigger cel.Key, version string) bool {
	return j.Kyverno().Filters(trigger.WithVersion(version), trigger.Namespace, trigger.Name)
}

// others is rule 4. It always comes from the index: no read could find every trigger.
func (j *Judge) others(f *decide.Facts, candidates []policies.Policy, spots []index.BlindSpot) {
	o := f.Object
	isCandidate := func(p *cel.Policy) bool {
		return slices.ContainsFunc(candidates, func(c policies.Policy) bool { return c.Key() == p.Key() })
	}
	for _, claim := range j.Index.Claims(o.Key) {
		switch {
		case claim.Subject() == o.Subject && isCandidate(claim.Policy):
			// The candidate's own view is newer.
		case j.filtered(claim.Subject().Trigger, claim.Trigger().GroupVersionKind().Version):
			// Kyverno generates nothing for it.
		case claim.Verdict.Result == cel.Match:
			f.WantedBy = claim.String()
			return
		default:
			f.PossibleSharer = fmt.Sprintf("%s would generate it too, and %s", claim, claim.Verdict)
		}
	}
	current := j.Index.Policies.Set().Named(o.Subject.Policy)
	for _, p := range candidates {
		if !slices.ContainsFunc(current, func(c policies.Policy) bool { return policies.Ref(c.Policy) == policies.Ref(p.Policy) }) {
			f.Syncing = fmt.Sprintf("policy %s has just changed", p.Key())
		}
		if e := j.Index.PossibleSharer(p.Policy, o); e != nil {
			f.PossibleSharer = fmt.Sprintf("%s has no %s, and %s", e, o.Kind, e.Wanted.Detail)
		}
	}
	for _, spot := range spots {
		switch {
		case !policies.MayGenerate(spot.Policy, o.Key, j.Index.Catalog):
		case spot.Lasting:
			f.Unlisted = spot.Why
		default:
			f.Syncing = spot.Why
		}
	}
}

// distinct leaves one name for an object that several API groups serve, such as
// an Event: the one that is wanted, else the one that is protected, else the built-in one.
func (j *Judge) distinct(objects []*downstream.Object) []*downstream.Object {
	if len(objects) < 2 {
		return objects
	}
	rank := func(o *downstream.Object) int {
		switch {
		case len(j.Index.Claims(o.Key)) > 0:
			return -2
		case j.Protects(o.GroupKind):
			return -1
		}
		return len(o.Group)
	}
	slices.SortFunc(objects, func(a, b *downstream.Object) int {
		if a.UID != b.UID {
			return cmp.Compare(a.UID, b.UID)
		}
		return cmp.Compare(rank(a), rank(b))
	})
	objects = slices.CompactFunc(objects, func(a, b *downstream.Object) bool { return a.UID == b.UID })
	slices.SortFunc(objects, func(a, b *downstream.Object) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return objects
}

// unreadable says why a trigger can never be read, or returns "".
func (j *Judge) unreadable(trigger cel.Key) string {
	switch kind, served := j.Index.Catalog.ByKind(trigger.GroupKind); {
	case !served || !kind.Watchable:
		return fmt.Sprintf("the cluster does not store a kind %q", trigger.GroupKind)
	case trigger.Name == "":
		return "the labels do not name it, and no trigger has their UID"
	case kind.Namespaced != (trigger.Namespace != ""):
		return "the labels do not give its namespace correctly"
	}
	return ""
}
