package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// replica is the built binary, run as the chart runs it.
type replica struct{ *cluster.Reaper }

// newReplica returns one that is stopped. Its first start has made the
// certificate and registered the webhook, which an installation does only once.
func (r rig) newReplica(ctx context.Context, options cluster.ReaperOptions) (replica, error) {
	reaper, err := r.StartReaper(ctx, options)
	if err != nil {
		return replica{}, err
	}
	return replica{reaper}, reaper.Stop()
}

// start returns once the replica leads and has swept, with the time from the
// start of the process to the end of that sweep. The sweep must have found
// exactly these downstreams, all of them wanted.
func (r replica) start(ctx context.Context, downstreams int) (time.Duration, error) {
	started := time.Now()
	if err := r.Start(ctx); err != nil {
		return 0, err
	}
	const sweptAt = "gpol_reaper_last_sweep_timestamp_seconds"
	var m map[string]float64
	err := until(ctx, "the first sweep", func(ctx context.Context) (done bool, err error) {
		m, err = r.metrics(ctx)
		return m[sweptAt] > 0 && m["gpol_reaper_leader"] == 1, err
	})
	if err != nil {
		return 0, err
	}
	for name, want := range map[string]int{
		"gpol_reaper_downstreams": downstreams, "gpol_reaper_orphans": 0, "gpol_reaper_undecided_downstreams": 0,
		"gpol_reaper_policy_errors": 0, "gpol_reaper_missing_permissions": 0,
	} {
		if m[name] != float64(want) {
			return 0, fmt.Errorf("after the first sweep %s is %v, not %d", name, m[name], want)
		}
	}
	return time.UnixMilli(int64(m[sweptAt] * 1000)).Sub(started), nil
}

// metrics sums each metric over its labels.
func (r replica) metrics(ctx context.Context) (map[string]float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.HTTPURL+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("/metrics: %s", response.Status)
	}
	sums := map[string]float64{}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 2 || fields[0] == "#" {
			continue
		}
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		if err != nil {
			return nil, err
		}
		name, _, _ := strings.Cut(fields[0], "{")
		sums[name] += value
	}
	return sums, lines.Err()
}

// reviewed fails unless the replica answered that many reviews and saw no
// transition. The API server ignores a webhook that it cannot reach.
func (r replica) reviewed(ctx context.Context, want int) error {
	m, err := r.metrics(ctx)
	if err != nil {
		return err
	}
	reviews, transitions := m["gpol_reaper_admission_duration_seconds_count"], m["gpol_reaper_transitions_total"]
	if reviews != float64(want) || transitions != 0 {
		return fmt.Errorf("gpol-reaper saw %v reviews and %v transitions, not %d and none", reviews, transitions, want)
	}
	return nil
}

func (r replica) resident() (size, error) { return r.memory("VmRSS") }
func (r replica) peak() (size, error)     { return r.memory("VmHWM") }

func (r replica) memory(field string) (size, error) {
	return procSize(fmt.Sprintf("/proc/%d/status", r.PID()), field)
}
