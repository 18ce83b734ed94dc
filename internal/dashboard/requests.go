package dashboard

import (
	"cmp"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

var requestsView = view[list[requestRow]]{
	template: "requests",
	section:  "UpdateRequests",
	params: listParams(
		param{Name: "type", Label: "Type", options: []string{"delete", "generate"}},
		param{Name: "state", Label: "State", options: []string{"Pending", "Completed", "Failed", "TimedOut", "Cancelled", "Unknown"}},
	),
	load: loadRequests,
}

// requestRow is one trigger's entry in an UpdateRequest. The rows of a batch share its name.
type requestRow struct {
	Namespace        string             `json:"namespace"`
	Name             string             `json:"name"`
	Cleanup          string             `json:"cleanup"`
	Policy           string             `json:"policy"`
	Trigger          v1alpha1.ObjectRef `json:"trigger"`
	Triggers         int                `json:"triggers"`
	Type             string             `json:"type"`
	DeleteDownstream bool               `json:"deleteDownstream"`
	Synchronize      bool               `json:"synchronize"`
	State            string             `json:"state"`
	Message          string             `json:"message,omitempty"`
	CreatedAt        time.Time          `json:"createdAt"`
	// Seconds is absent until the request has ended.
	Seconds *float64 `json:"seconds,omitempty"`
}

type sent struct {
	cleanup *v1alpha1.Cleanup
	*v1alpha1.UpdateRequest
}

func (s sent) kind() string {
	if s.DeleteDownstream {
		return "delete"
	}
	return "generate"
}

func (r request) describeSent(s sent) subject {
	about := r.describeCleanup(s.cleanup)
	about.texts = append(about.texts, newRequestRow(s).words()...)
	return about
}

func loadRequests(r request) (list[requestRow], error) {
	var found []sent
	for _, c := range r.cleanups {
		if !r.allows("policy", c.Spec.Policy.String()) {
			continue
		}
		for i := range c.Status.UpdateRequests {
			s := sent{c, &c.Status.UpdateRequests[i]}
			if r.allows("type", s.kind()) && r.allows("state", s.State) {
				found = append(found, s)
			}
		}
	}
	found = best(r.search, found, r.describeSent, func(a, b sent) int {
		if order := b.CreatedAt.Compare(a.CreatedAt.Time); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.cleanup.Name, b.cleanup.Name))
	})
	return paginate(r.query, found, newRequestRow), nil
}

func newRequestRow(s sent) requestRow {
	row := requestRow{
		Namespace: s.Namespace, Name: s.Name, Cleanup: s.cleanup.Name, Policy: s.cleanup.Spec.Policy.String(),
		Trigger: s.Trigger, Triggers: int(s.Triggers), Type: s.kind(),
		DeleteDownstream: s.DeleteDownstream, Synchronize: s.Synchronize,
		State: s.State, Message: s.Message, CreatedAt: s.CreatedAt.UTC(),
	}
	if s.FinishedAt != nil {
		row.Seconds = new(s.FinishedAt.Sub(s.CreatedAt.Time).Seconds())
	}
	return row
}
