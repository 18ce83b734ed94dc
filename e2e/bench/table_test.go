package main

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestPercentileIsNearestRank(t *testing.T) {
	var samples []time.Duration
	for i := 200; i > 0; i-- {
		samples = append(samples, time.Duration(i))
	}
	got := []time.Duration{percentile(samples, 50), percentile(samples, 99), percentile(samples[:1], 50), percentile(samples[:3], 50)}
	if diff := cmp.Diff([]time.Duration{100, 198, 200, 199}, got); diff != "" {
		t.Error(diff)
	}
}

func TestRoundingDoesNotMeetATarget(t *testing.T) {
	got := markdown([]row{
		ratioRow("under", 2*time.Millisecond, 2200*time.Microsecond, 1.15),
		ratioRow("just over", time.Second, 1151*time.Millisecond, 1.15),
		ratioRow("context", size(10*mebibyte), size(30*mebibyte), noTarget),
		memoryRow("memory", 60*mebibyte+1, 60*mebibyte),
	})
	want := `| What | Baseline | gpol-reaper | Ratio | Target | Result |
|---|--:|--:|--:|---|---|
| under | 2.00 ms | 2.20 ms | 1.10 | ≤ 1.15× | met |
| just over | 1.00 s | 1.15 s | 1.15 | ≤ 1.15× | **missed** |
| context | 10 MiB | 30 MiB | 3.00 |  |  |
| memory |  | 60 MiB |  | ≤ 60 MiB | **missed** |
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
