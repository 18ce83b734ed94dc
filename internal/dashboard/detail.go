package dashboard

import (
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

var detailView = view[detail]{template: "detail", section: "Cleanups", params: pageParams, load: loadDetail}

// detail is the whole story of one Cleanup.
type detail struct {
	cleanupRow
	Change   change   `json:"change"`
	Remedies []remedy `json:"remedies"`
	// Downstreams is the only part that is paged.
	Downstreams    list[downstreamRow] `json:"downstreams"`
	UpdateRequests []manifest          `json:"updateRequests"`
	Timeline       []v1alpha1.Step     `json:"timeline"`
	// UnknownApprovals are the entries of spec.approved that name none of the downstreams.
	UnknownApprovals []types.UID `json:"unknownApprovals,omitempty"`
	// Commands show more, and change nothing.
	Commands []string `json:"commands"`
}

type change struct {
	Message  string            `json:"message,omitempty"`
	Turned   *v1alpha1.Clause  `json:"turned,omitempty"`
	Evidence v1alpha1.Evidence `json:"evidence"`
	// WhyAnonymous is set if no user is known.
	WhyAnonymous string `json:"whyAnonymous,omitempty"`
	// Unstored is set if the update was not seen to be stored.
	Unstored bool `json:"unstored,omitempty"`
}

type downstreamRow struct {
	v1alpha1.DownstreamStatus
	Badge    string `json:"-"`
	Remedy   string `json:"remedy,omitempty"`
	Approved bool   `json:"approved,omitempty"`
	// ApprovedBy is empty if no admission review named the user.
	ApprovedBy string `json:"approvedBy,omitempty"`
	// Keep is the command that keeps it for good, while it waits for an answer.
	Keep string `json:"keep,omitempty"`
}

type manifest struct {
	requestRow
	// YAML is rebuilt from the record, and has only this Cleanup's entry of a batch.
	YAML string `json:"yaml"`
}

func loadDetail(r request) (detail, error) {
	i := slices.IndexFunc(r.cleanups, func(c *v1alpha1.Cleanup) bool { return c.Name == r.name })
	if i < 0 {
		return detail{}, refuse(http.StatusNotFound, "There is no Cleanup named %q. Finished ones expire by age and by count.", r.name)
	}
	c := r.cleanups[i]
	answers, err := r.remedies(c)
	if err != nil {
		return detail{}, fmt.Errorf("render the approval of %s: %w", c.Name, err)
	}
	d := detail{
		cleanupRow:       r.cleanupRow(c),
		Change:           change{c.Spec.Message, c.Spec.Turned, c.Spec.Evidence, c.WhyAnonymous(), unstored(c)},
		Remedies:         answers,
		Downstreams:      paginate(r.query, downstreams(c), func(d v1alpha1.DownstreamStatus) downstreamRow { return r.downstreamRow(c, d) }),
		UpdateRequests:   []manifest{},
		Timeline:         c.Steps(),
		UnknownApprovals: c.Status.UnknownApprovals,
		Commands:         []string{remedies.Shell("kubectl", "get", "cleanup", c.Name, "-n", r.namespace, "-o", "yaml")},
	}
	if c.Spec.Reason != v1alpha1.TriggerDeleted {
		d.Commands = append(d.Commands, remedies.Explain(d.Subject()))
	}
	if isDrift(c) {
		d.Commands = append(d.Commands, remedies.Diff(d.Policy, c.Spec.Trigger.Home()))
	}
	for _, ur := range slices.Backward(c.Status.UpdateRequests) {
		asked := urwriter.Request{Policy: d.Policy, Delete: ur.DeleteDownstream}
		text, err := yaml.Marshal(asked.Manifest(ur.Namespace, ur.Name, urwriter.Trigger(ur.Trigger)).Object)
		if err != nil {
			return detail{}, fmt.Errorf("render the UpdateRequest %s: %w", ur.Name, err)
		}
		d.UpdateRequests = append(d.UpdateRequests, manifest{newRequestRow(sent{c, &ur}), string(text)})
	}
	return d, nil
}

// unstored is also true of an update that Kyverno acted on, since Kyverno does that before the API server has decided.
func unstored(c *v1alpha1.Cleanup) bool {
	if c.Spec.Evidence != v1alpha1.Requested {
		return c.Spec.Evidence == v1alpha1.Reviewed
	}
	return c.Status.Reason == v1alpha1.NeverLanded || c.Status.Reason == v1alpha1.AwaitingUpdate || (c.Spec.Reason == v1alpha1.MatchLost && c.Status.Phase == v1alpha1.Withdrawn)
}

func (r request) downstreamRow(c *v1alpha1.Cleanup, d v1alpha1.DownstreamStatus) downstreamRow {
	row := downstreamRow{DownstreamStatus: d, Badge: outcomeOf(c, d), ApprovedBy: c.ApprovedBy(d)}
	row.Approved = d.ApprovedAt != nil || d.Reason != v1alpha1.ObserveMode && slices.Contains(c.Spec.Approved, d.UID)
	switch {
	case d.Outcome == v1alpha1.OutcomeFailed, d.Outcome == v1alpha1.OutcomeKept, d.Outcome == v1alpha1.OutcomeHeld && c.IsRepair() && !isDrift(c):
		row.Remedy = r.advisor.ForEntry(c, d).String()
	case d.Outcome == v1alpha1.OutcomeHeld && !row.Approved && !c.Finished() && r.led():
		if row.Remedy = r.advisor.ForEntry(c, d).Chosen().String(); !isDrift(c) {
			row.Keep = r.advisor.Keep(d.ObjectRef)
		}
	}
	return row
}

// orEmpty makes a nil slice [] in JSON, which scripts can iterate over.
func orEmpty[T any](values []T) []T {
	if values == nil {
		return []T{}
	}
	return values
}
