package repair

import (
	"testing"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
)

func TestFightBacksOffToMinutes(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	history := func(n int, age time.Duration) (all []*api.Cleanup) {
		for range n {
			all = append(all, &api.Cleanup{
				Spec:   api.CleanupSpec{Reason: api.DownstreamLost},
				Status: api.CleanupStatus{Phase: api.Done, Attempts: 1, FinishedAt: records.At(now.Add(-age))},
			})
		}
		return all
	}
	for _, c := range []struct {
		repairs   int
		age, want time.Duration
	}{{4, 0, 0}, {5, 0, time.Minute}, {7, time.Minute, 3 * time.Minute}, {70, 0, 10 * time.Minute}, {70, time.Hour, 0}} {
		if _, got := fight(history(c.repairs, c.age), now); got != c.want {
			t.Errorf("%d repairs, %s ago: waits %s, want %s", c.repairs, c.age, got, c.want)
		}
	}
}
