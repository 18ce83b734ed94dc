package records_test

import (
	"strings"
	"testing"

	"k8s.io/utils/clock"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
)

func TestACutTimelineSaysSo(t *testing.T) {
	d := records.NewStore(nil, nil, clock.RealClock{}, nil).Edit(&api.Cleanup{})
	for i := range 47 {
		d.Note("step %d", i)
	}
	if steps := d.Steps(); len(steps) != 41 || steps[19].Message != "step 19" || !strings.Contains(steps[20].Message, "7 more steps") || steps[21].Message != "step 27" {
		t.Errorf("got %+v", steps)
	}
}
