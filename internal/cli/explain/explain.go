// Package explain shows what each policy makes of one object.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/history"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Explanation is the output of explain. One object can be a downstream and a
// trigger. The JSON names are part of the public contract.
type Explanation struct {
	Object api.ObjectRef `json:"object"`
	Exists bool          `json:"exists"`
	// Unadopted is set if it is wanted, and no GeneratingPolicy's.
	Unadopted bool `json:"unadopted,omitempty"`
	// Legacy names the ClusterPolicy or Policy that generated it, if one did.
	Legacy *api.PolicyRef `json:"legacy,omitempty"`
	// Downstream is set if the object is one.
	Downstream *Origin `json:"downstream,omitempty"`
	// WantedBy are the triggers that generate the object, or might.
	WantedBy []Sharer `json:"wantedBy"`
	// Policies judge the object as a trigger, and Downstreams are those that it has.
	Policies    []Reading        `json:"policies"`
	Downstreams []report.Finding `json:"downstreams"`
	// Drifted has the object, or its downstreams, where they differ from what is rendered.
	Drifted []report.Finding `json:"drifted"`
	// Gaps has the object, or what it wants as a trigger, where that is missing, unadopted or left over.
	Gaps []report.Finding `json:"gaps"`
	// History has the Cleanups that name it.
	History []Record `json:"history"`
	Notes   []string `json:"notes"`

	// only is the policy that was asked for.
	only string
	// end is the deletion on record of an object that is gone.
	end *history.Event
}

// Origin is the decision about a downstream, and how its policies judge its trigger.
type Origin struct {
	report.Finding
	Policies []Reading `json:"policies"`
}

// Sharer is a trigger that wants an object.
type Sharer struct {
	Policy  api.PolicyRef `json:"policy"`
	Trigger api.ObjectRef `json:"trigger"`
	Verdict string        `json:"verdict"`
}

// Object explains the object that key names. It may be gone, if it left downstreams, is wanted
// or is on record. A policy, if one is given, leaves out the others.
func Object(ctx context.Context, s *snapshot.Snapshot, key cel.Key, policy string) (*Explanation, error) {
	kind, _ := s.Catalog.ByKind(key.GroupKind)
	o, err := s.Judge.Read(ctx, key)
	if err != nil {
		return nil, err
	}
	e := &Explanation{
		Object: downstream.RefOf(key, kind.Versions[0], ""), Exists: o != nil,
		WantedBy: []Sharer{}, Policies: []Reading{}, Downstreams: []report.Finding{}, Drifted: []report.Finding{}, Notes: []string{},
		History: recordsOf(s.History, key), only: policy,
	}
	if o == nil {
		e.end = history.End(s.History, key)
	}
	for _, entry := range s.Index.WantedBy(key) {
		e.WantedBy = append(e.WantedBy, Sharer{policies.Ref(entry.Policy), entry.Trigger(), entry.Verdict.Result.String()})
	}
	slices.SortFunc(e.WantedBy, func(a, b Sharer) int {
		return cmp.Or(cmp.Compare(a.Policy.String(), b.Policy.String()), cmp.Compare(a.Trigger.String(), b.Trigger.String()))
	})
	for _, name := range policyLabels(s, key) {
		for _, r := range s.Judge.Live(ctx, judge.Case{Subject: downstream.Subject{Policy: name, Trigger: key}}) {
			e.Downstreams = append(e.Downstreams, r.Finding())
		}
	}
	switch {
	case o != nil:
		e.Object, e.Legacy, e.Unadopted = o.Ref(), o.Legacy, len(e.WantedBy) > 0 && !s.Policies.Set().LooksAfter(o)
		if e.Policies, err = readings(ctx, s, concerned(s, key), key, ""); err != nil {
			return nil, err
		}
		if o.Origin != downstream.Foreign {
			e.asDownstream(ctx, s, o)
		}
	case len(e.Downstreams)+len(e.WantedBy)+len(e.History) > 0:
	case s.HistoryErr != nil:
		return nil, fmt.Errorf("%s does not exist, and the Cleanups that may say why could not be read: %w", key, s.HistoryErr)
	default:
		return nil, fmt.Errorf("%s does not exist, and no downstream, trigger or Cleanup names it", key)
	}
	if err := e.narrow(s); err != nil {
		return nil, err
	}
	for _, u := range s.Index.Unseen() {
		if u.Needed {
			e.Notes = append(e.Notes, fmt.Sprintf("Could not list %s, which a policy needs: %s", u.Resource, u.Error))
		}
	}
	e.addDrift(ctx, s, key)
	if err := e.reckon(ctx, s); err != nil {
		return nil, err
	}
	e.addRemedies(ctx, s, key)
	return e, ctx.Err()
}

// narrow leaves out the policies that were not asked for. One that is gone may still have downstreams, or a history.
func (e *Explanation) narrow(s *snapshot.Snapshot) error {
	other := func(p api.PolicyRef) bool { return e.only != "" && p.String() != e.only }
	e.Policies = slices.DeleteFunc(e.Policies, func(r Reading) bool { return other(r.Policy) })
	e.Downstreams = slices.DeleteFunc(e.Downstreams, func(f report.Finding) bool { return other(f.Policy) })
	e.History = slices.DeleteFunc(e.History, func(r Record) bool { return other(r.Policy) })
	switch named := len(e.Policies)+len(e.Downstreams)+len(e.History) > 0 || (e.Downstream != nil && !other(e.Downstream.Policy)); {
	case e.only == "" || named:
	case slices.ContainsFunc(s.Policies.Set().All, func(p policies.Policy) bool { return p.Key() == e.only }):
		e.Notes = append(e.Notes, fmt.Sprintf("Policy %s does not trigger on it.", e.only))
	default:
		return fmt.Errorf("there is no policy %q: see `kubectl get generatingpolicies`", e.only)
	}
	return nil
}

// policyLabels returns the names under which a trigger can have downstreams, those of deleted policies too.
func policyLabels(s *snapshot.Snapshot, trigger cel.Key) []string {
	var names []string
	for _, p := range s.Policies.Set().All {
		names = append(names, p.Name)
	}
	for _, subject := range s.Index.Unwanted() {
		if subject.Trigger == trigger {
			names = append(names, subject.Policy)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (e *Explanation) asDownstream(ctx context.Context, s *snapshot.Snapshot, o *downstream.Object) {
	for _, r := range s.Judge.Live(ctx, judge.Case{Subject: o.Subject}, o.Ref()) {
		if r.Object.UID != o.UID {
			continue
		}
		e.Downstream = &Origin{r.Finding(), []Reading{}}
		if r.First().Trigger.Presence == decide.Gone || r.Reason == api.TriggerUnreadable {
			return
		}
		if read, err := readings(ctx, s, r.Policies, o.Subject.Trigger, o.TriggerVersion); err != nil {
			e.Notes = append(e.Notes, "Its trigger could not be read: "+err.Error())
		} else {
			e.Downstream.Policies = read
		}
	}
}

// reckon takes the sweep's word on orphans: a budget or an approval shows only in the whole.
func (e *Explanation) reckon(ctx context.Context, s *snapshot.Snapshot) error {
	var findings []*report.Finding
	for i := range e.Downstreams {
		findings = append(findings, &e.Downstreams[i])
	}
	if e.Downstream != nil {
		findings = append(findings, &e.Downstream.Finding)
	}
	if !slices.ContainsFunc(findings, func(f *report.Finding) bool { return f.Action != string(decide.Keep) }) {
		return ctx.Err()
	}
	swept, note, err := s.Sweep(ctx)
	if note != "" {
		e.Notes = append(e.Notes, note)
	}
	for _, f := range findings {
		if i := slices.IndexFunc(swept.Orphans, func(o report.Finding) bool { return o.Downstream.UID == f.Downstream.UID }); i >= 0 {
			*f = swept.Orphans[i]
		}
	}
	return err
}
