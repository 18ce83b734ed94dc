package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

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

const sweptAt, driftedMetric = "gpol_reaper_last_sweep_timestamp_seconds", "gpol_reaper_drifted"

// start returns once the replica leads and has swept, with the time from the
// start of the process to the end of that sweep. The sweep must have found
// exactly these downstreams, all of them wanted.
func (r replica) start(ctx context.Context, downstreams int) (time.Duration, error) {
	return r.startFinding(ctx, findings{downstreams: downstreams})
}

// findings are what a sweep counts.
type findings struct{ downstreams, orphans, undecided, drifted int }

func (r replica) startFinding(ctx context.Context, want findings) (time.Duration, error) {
	started := time.Now()
	// On a busy machine the largest lists outlast the harness's wait for readiness.
	if err := r.Start(ctx); err != nil && r.PID() == 0 {
		return 0, err
	}
	var m map[string]float64
	err := until(ctx, "the first sweep", func(ctx context.Context) (done bool, err error) {
		m, err = r.metrics(ctx)
		return m[sweptAt] > 0 && m["gpol_reaper_leader"] == 1, err
	})
	if err != nil {
		return 0, err
	}
	for name, want := range map[string]int{
		"gpol_reaper_downstreams": want.downstreams, "gpol_reaper_orphans": want.orphans, "gpol_reaper_undecided_downstreams": want.undecided,
		driftedMetric: want.drifted, "gpol_reaper_policy_errors": 0, "gpol_reaper_missing_permissions": 0,
	} {
		if m[name] != float64(want) {
			return 0, fmt.Errorf("after the first sweep %s is %v, not %d", name, m[name], want)
		}
	}
	return unixTime(m[sweptAt]).Sub(started), nil
}

func unixTime(seconds float64) time.Time { return time.UnixMilli(int64(seconds * 1000)) }

// waitMetric waits until a metric, summed over its labels, has a value.
func (r replica) waitMetric(ctx context.Context, name string, want int) error {
	return until(ctx, fmt.Sprintf("%s to be %d", name, want), func(ctx context.Context) (bool, error) {
		m, err := r.metrics(ctx)
		return m[name] == float64(want), err
	})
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

// reviewed fails unless the replica answered at least that many reviews and saw no
// transition. The API server ignores a webhook that it cannot reach.
func (r replica) reviewed(ctx context.Context, want int) error {
	m, err := r.metrics(ctx)
	if err != nil {
		return err
	}
	reviews, transitions := m["gpol_reaper_admission_duration_seconds_count"], m["gpol_reaper_transitions_total"]
	if reviews < float64(want) || transitions != 0 {
		return fmt.Errorf("gpol-reaper saw %v reviews and %v transitions, not at least %d and none", reviews, transitions, want)
	}
	return nil
}

func (r replica) resident() (size, error) { return r.memory("VmRSS") }
func (r replica) peak() (size, error)     { return r.memory("VmHWM") }

func (r replica) memory(field string) (size, error) {
	return procSize(fmt.Sprintf("/proc/%d/status", r.PID()), field)
}

// cpu is the time that all the process's threads have run. /proc counts it in steps of 10 ms.
func (r replica) cpu() (time.Duration, error) {
	// The ID that clock_getcpuclockid returns on Linux.
	clock := int32(^r.PID()<<3 | 2)
	var used unix.Timespec
	err := unix.ClockGettime(clock, &used)
	return time.Duration(used.Nano()), err
}
