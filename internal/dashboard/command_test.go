package dashboard

import (
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestAnAdoptionDoesNotLookLikeADeletion(t *testing.T) {
	c := record("adoption", "p", time.Minute, v1alpha1.Done, "")
	c.Spec.Reason, c.Spec.Evidence, c.Status.Downstreams[0].Outcome = v1alpha1.AdoptCommand, v1alpha1.Commanded, v1alpha1.OutcomeAdopted
	c.Spec.Trigger = v1alpha1.ObjectRef{APIVersion: "policies.kyverno.io/v1", Kind: "GeneratingPolicy", Name: "p"}
	says(t, only(c), "/cleanups?reason=AdoptCommand", "GeneratingPolicy p adopted objects", "1 adopted")
	says(t, only(c), "/cleanups/adoption", "Someone ran the command", "Adopted")
	if totals := newHistory(only(c).cleanups, "", time.Now()).Totals; len(totals) > 0 {
		t.Errorf("the chart counts %v", totals)
	}
}
