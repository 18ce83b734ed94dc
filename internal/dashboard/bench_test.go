package dashboard

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// crowded returns unsorted data, which is the worst that a Source may return.
func crowded(finished, held, findings, policies int) fixed {
	random := rand.New(rand.NewPCG(1, 2))
	age := func() time.Duration { return time.Duration(random.Int64N(int64(7 * 24 * time.Hour))) }
	policy := func(i int) string { return fmt.Sprint("policy-", i%policies) }
	f := only()
	for i := range finished {
		f.cleanups = append(f.cleanups, requested(record(fmt.Sprint("done-", i), policy(i), age(), v1alpha1.Done, ""), fmt.Sprint("ur-", i), "Completed", 1))
	}
	for i := range held {
		f.cleanups = append(f.cleanups, record(fmt.Sprint("held-", i), policy(i), age(), v1alpha1.Held, v1alpha1.OverBudget))
	}
	for _, i := range random.Perm(findings) {
		f.status.Sweep.Orphans = append(f.status.Sweep.Orphans, finding(fmt.Sprint("ns-", i), policy(i), "hold", v1alpha1.OverBudget))
	}
	for i := range policies {
		f.status.Policies = append(f.status.Policies, report.Policy{Name: policy(i), Cleaning: report.Automatic})
	}
	return f
}

// BenchmarkPages times each page with the history at its limit. x-one-page is
// that time against the same page with just enough data to fill it.
func BenchmarkPages(b *testing.B) {
	full, onePage := crowded(1000, 5000, 30000, 100).handler(), crowded(defaultPerPage, defaultPerPage, defaultPerPage, defaultPerPage).handler()
	for _, page := range [][2]string{
		{"overview", "/"}, {"cleanups", "/cleanups"}, {"cleanups-search", "/cleanups?q=settings"}, {"cleanup", "/cleanups/held-49"},
		{"update-requests", "/update-requests"}, {"orphans", "/orphans"}, {"orphans-search", "/orphans?q=settings"}, {"policies", "/policies"},
	} {
		b.Run(page[0], func(b *testing.B) {
			timed := func(h http.Handler) time.Duration {
				start := time.Now()
				if response := get(h, page[1]); response.Code != http.StatusOK {
					b.Fatalf("status %d", response.Code)
				}
				return time.Since(start)
			}
			var took, baseline time.Duration
			for b.Loop() {
				took += timed(full)
				baseline += timed(onePage)
			}
			b.ReportMetric(float64(took)/float64(b.N), "ns/op")
			b.ReportMetric(float64(took)/float64(baseline), "x-one-page")
		})
	}
}
