package reports

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// The rules.
const (
	orphan    = "orphan"
	held      = "held"
	drifted   = "drifted"
	missing   = "missing"
	unadopted = "unadopted"
	truncated = "truncated"
)

const (
	category = "Generated resources"
	// maxResults keeps a report to a few hundred kilobytes, even with the longest names.
	maxResults = 200
	// maxFields and maxFieldLength do the same for the fields of a drifted object, which tenants name.
	maxFields      = 5
	maxFieldLength = 80
	// failed is the action of an orphan that a Cleanup could not delete.
	failed = "failed"
)

var states = map[string]remedies.State{orphan: remedies.Orphan, held: remedies.Orphan, drifted: remedies.Drifted, missing: remedies.Missing, unadopted: remedies.Unadopted}

var severities = []string{"high", "medium", "low", "info"}

// grade says how a finding stands, and how bad that is.
func grade(rule string, f report.Finding) (state, outcome, severity string) {
	switch {
	case rule == missing:
		return "is wanted, and does not exist", "fail", "medium"
	case rule == unadopted:
		return "is wanted, but the policy neither updates nor removes it", "warn", "low"
	case rule == drifted && f.Action == string(decide.Hold):
		return "differs from what its policy renders, and its repair is held", "fail", "medium"
	case rule == drifted && f.Action != string(decide.Report):
		return "differs from what its policy renders, and is yet to be repaired", "fail", "medium"
	case rule == drifted && f.Reason == api.ReportOnly:
		return "has drifted", "fail", "medium"
	case rule == drifted:
		return "differs from what its policy renders, and could not be repaired", "fail", "high"
	case f.Action == failed && f.Terminating:
		return "is an orphan, and is being deleted, but waits for a finalizer", "fail", "high"
	case f.Action == failed:
		return "is an orphan, and could not be deleted", "fail", "high"
	case f.Terminating:
		return "is an orphan, and is being deleted", "warn", "medium"
	case f.Reason == api.Delayed:
		return "is an orphan, and is held for a while", "warn", "low"
	case rule == held:
		return "is an orphan, and is held", "fail", "medium"
	case f.Action == string(decide.Delete):
		return "is an orphan, and is yet to be deleted", "fail", "medium"
	case f.Reason == api.CleanupOff:
		return "is an orphan, and is kept on request", "skip", "info"
	default:
		return "is an orphan, and gpol-reaper does not delete it", "warn", "medium"
	}
}

// resultOf is a finding as a namespace may read it. It never quotes the finding's Message.
func resultOf(namespace, rule string, f report.Finding) result {
	if rule == orphan && f.Action == string(decide.Hold) {
		rule = held
	}
	about, name := f.Downstream, f.Downstream.String()
	if !f.Downstream.ShownIn(namespace, f.Trigger) {
		about, name = f.Trigger, f.Downstream.Unnamed()
	}
	r := result{
		Source: Name, Category: category, Policy: f.Policy.NameIn(namespace), Rule: rule, Scored: true,
		// No UID: an object that keeps being created again is still one finding.
		Resources:  []corev1.ObjectReference{{APIVersion: about.APIVersion, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name}},
		Properties: map[string]string{"reason": string(f.Reason), "action": f.Action, "kind": kindOf(f.Downstream)},
	}
	if f.Trigger.Kind != "" {
		r.Properties["triggerKind"] = kindOf(f.Trigger)
	}
	if f.Trigger.Home() == namespace && f.Trigger.Name != "" {
		r.Properties["trigger"] = f.Trigger.String()
	}
	var state string
	state, r.Result, r.Severity = grade(rule, f)
	if fields := fieldsIn(namespace, f); fields != "" {
		r.Properties["fields"] = fields
		state += " (fields: " + fields + ")"
	}
	r.Message = fmt.Sprintf("%s %s. %s To do: %s", name, state, remedies.Gloss(f.Reason), remedies.ForTenant(namespace, states[rule], f))
	return r.identified(namespace)
}

// fieldsIn names the first fields in which an object differs, if it is the namespace's own.
func fieldsIn(namespace string, f report.Finding) string {
	if f.Downstream.Home() != namespace {
		return ""
	}
	var fields []string
	for _, field := range f.Fields {
		// The role "view" reads reports and no Secret, so it does not learn a Secret's keys.
		if end := strings.IndexAny(field, ".["); end > 0 && kindOf(f.Downstream) == "Secret" {
			field = field[:end]
		}
		fields = append(fields, fmt.Sprintf("%.*s", maxFieldLength, field))
	}
	if fields = slices.Compact(fields); len(fields) > maxFields {
		fields = append(fields[:maxFields], "and more")
	}
	return strings.Join(fields, ", ")
}

func kindOf(ref api.ObjectRef) string { return ref.GroupVersionKind().GroupKind().String() }

// id stays the same while a finding changes its reason, or while an orphan is held and released.
func (r result) id() string {
	parts := []string{r.Policy, r.Rule, r.Properties["kind"]}
	if r.Rule == held {
		parts[1] = orphan
	}
	for _, about := range r.Resources {
		parts = append(parts, about.Kind, about.Name)
	}
	return strings.Join(parts, "\x00")
}

// identified adds the property that Policy Reporter takes as a result's id. The id that it would compute
// leaves out the namespace, and so is the same for objects of one name in many namespaces.
func (r result) identified(namespace string) result {
	sum := sha256.Sum256([]byte(namespace + "\x00" + r.id()))
	r.Properties = labels.Merge(r.Properties, labels.Set{"resultID": hex.EncodeToString(sum[:16])})
	return r
}

// contentOf puts the gravest first, so that a cut takes the mildest.
func contentOf(namespace string, results []result) Content {
	slices.SortFunc(results, func(a, b result) int {
		if order := cmp.Compare(slices.Index(severities, a.Severity), slices.Index(severities, b.Severity)); order != 0 {
			return order
		}
		return cmp.Compare(a.id(), b.id())
	})
	if more := len(results) - maxResults; more > 0 {
		results = append(results[:maxResults:maxResults], result{
			Source: Name, Category: category, Policy: Name, Rule: truncated, Result: "warn", Severity: "info", Timestamp: results[0].Timestamp,
			Message: fmt.Sprintf("This report is cut: it lists %d findings, and leaves out %d. The cluster's administrators can list them all.", maxResults, more),
		}.identified(namespace))
	}
	c := Content{Results: results, Summary: map[string]int64{"pass": 0, "fail": 0, "warn": 0, "error": 0, "skip": 0}}
	for _, r := range results {
		c.Summary[r.Result]++
	}
	return c
}
