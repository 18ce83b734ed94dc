package dashboard

import (
	"fmt"
	"net/http"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

var detailView = view[detail]{template: "detail", section: "Cleanups", params: pageParams, load: loadDetail}

// detail is the whole story of one Cleanup.
type detail struct {
	cleanupRow
	Change   change   `json:"change"`
	Remedies []remedy `json:"remedies"`
	// Downstreams is the only part that is paged.
	Downstreams    list[v1alpha1.DownstreamStatus] `json:"downstreams"`
	UpdateRequests []manifest                      `json:"updateRequests"`
	Timeline       []v1alpha1.Step                 `json:"timeline"`
	// Commands show more, and change nothing.
	Commands []string `json:"commands"`
}

type change struct {
	Message  string            `json:"message,omitempty"`
	Turned   *v1alpha1.Clause  `json:"turned,omitempty"`
	Evidence v1alpha1.Evidence `json:"evidence"`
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
	d := detail{
		cleanupRow:     newCleanupRow(c),
		Change:         change{c.Spec.Message, c.Spec.Turned, c.Spec.Evidence},
		Remedies:       r.remedies(c),
		Downstreams:    paginate(r.query, downstreams(c), same),
		UpdateRequests: []manifest{},
		Timeline:       timeline(c),
		Commands:       []string{shell("kubectl", "get", "cleanup", c.Name, "-n", r.namespace, "-o", "yaml")},
	}
	if c.Spec.Reason != v1alpha1.TriggerDeleted {
		d.Commands = append(d.Commands, explain(c.Spec.Trigger))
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

// timeline has the leader's steps and the gate's answers, which any replica may have given.
func timeline(c *v1alpha1.Cleanup) []v1alpha1.Step {
	steps := append([]v1alpha1.Step{}, c.Status.Timeline...)
	for _, review := range c.Spec.Gate {
		steps = append(steps, v1alpha1.Step{At: review.At, Message: review.String()})
	}
	slices.SortStableFunc(steps, func(a, b v1alpha1.Step) int { return a.At.Compare(b.At.Time) })
	return steps
}

// orEmpty makes a nil slice [] in JSON, which scripts can iterate over.
func orEmpty[T any](values []T) []T {
	if values == nil {
		return []T{}
	}
	return values
}
