package telemetry

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	orphans     = gauge("gpol_reaper_orphans", "Downstreams that no trigger wants.", "policy", "action")
	drifted     = gauge("gpol_reaper_drifted", "Wanted downstreams that differ from what their policy renders.", "policy", "reason")
	uncompared  = gauge("gpol_reaper_contents_uncompared", "1 for each synchronized policy whose drift is not known.", "policy")
	unwatched   = gauge("gpol_reaper_unwatched_lookups", "1 for each resource that a policy looks up, and that cannot be watched.", "policy", "resource")
	undecided   = gauge("gpol_reaper_undecided_downstreams", "Downstreams kept for lack of proof.", "policy", "reason")
	missing     = gauge("gpol_reaper_missing", "Wanted objects that do not exist. The reasons SetIncomplete and ReadFailed count triggers that could not be evaluated.", "policy", "reason")
	unadopted   = gauge("gpol_reaper_unadopted", "Wanted objects that exist, and are not their policy's.", "policy", "reason")
	leftovers   = gauge("gpol_reaper_leftovers", "Objects of deleted ClusterPolicies and Policies that nobody wants.", "policy", "reason")
	held        = gauge("gpol_reaper_cleanups_held", "Cleanups that are held now.", "policy", "reason")
	lostHolds   = gauge("gpol_reaper_holds_lost", "Objects that were deleted in the last 24 hours although they were to stay.", "policy", "reason")
	failed      = gauge("gpol_reaper_cleanups_failed", "Cleanups and repairs that are failing now.", "policy", "reason")
	stalled     = gauge("gpol_reaper_cleanups_stalled", "Cleanups and repairs that are neither held nor failing, and have not moved for two minutes.", "policy", "reason")
	policyErrs  = gauge("gpol_reaper_policy_errors", "Compile errors, exceeded limits and misspelt annotations of a policy.", "policy")
	permissions = gauge("gpol_reaper_missing_permissions", "1 for each permission that a policy needs and gpol-reaper lacks.", "policy", "group", "resource", "verb")
	sweptAt     = gauge("gpol_reaper_last_sweep_timestamp_seconds", "When the last sweep ended; 0 before the first.")
	sweepTook   = gauge("gpol_reaper_last_sweep_duration_seconds", "How long the last sweep took.")
	inventory   = gauge("gpol_reaper_downstreams", "Downstreams that exist.")
	connected   = gauge("gpol_reaper_connected", "1 while the API server answers this replica. At 0 nothing is cleaned, and the other gauges are out of date.")
	synced      = gauge("gpol_reaper_synced", "1 while every permitted watch of this replica is up to date.")
	hasLeader   = gauge("gpol_reaper_has_leader", "1 while this replica knows of a leader.")
	asOf        = gauge("gpol_reaper_findings_timestamp_seconds", "When the findings were last known to be current; 0 before the first sweep.")
	unseen      = gauge("gpol_reaper_unseen_resources", "Resources that a policy needs, and that cannot be listed.")
	unchecked   = gauge("gpol_reaper_unchecked", "What was not looked at. While a list of findings has a series here, its gauge may be too low.", "findings", "reason")
	leader      = gauge("gpol_reaper_leader", "1 on the replica that carries out Cleanups.")
)

// State computes the gauges when scraped, so that they cannot drift. Every
// replica reports the same cluster: aggregate with max, not sum.
type State struct {
	Status   func() report.Status
	Cleanups func() []*v1alpha1.Cleanup
	Leading  func() bool
}

// Describe implements prometheus.Collector.
func (State) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{orphans, undecided, missing, unadopted, leftovers, held, lostHolds, failed, stalled, policyErrs, permissions, sweptAt, sweepTook, inventory, leader,
		connected, synced, hasLeader, asOf, unseen, drifted, uncompared, unwatched, unchecked} {
		out <- d
	}
}

// Collect implements prometheus.Collector.
func (s State) Collect(out chan<- prometheus.Metric) {
	set := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	status := s.Status()
	for series, n := range tally(status, s.Cleanups()) {
		set(series.desc, n, series.policy, series.label)
	}
	for _, p := range status.Policies {
		set(policyErrs, float64(len(p.Errors)), p.Key())
		if p.Uncompared() {
			set(uncompared, 1, p.Key())
		}
		for _, u := range p.Unwatched {
			set(unwatched, 1, p.Key(), u.Resource)
		}
		for _, m := range p.MissingPermissions {
			for _, verb := range slices.Compact(slices.Sorted(slices.Values(m.Verbs))) {
				set(permissions, 1, p.Key(), m.Group, m.Resource, verb)
			}
		}
	}
	for _, u := range status.Unchecked() {
		for _, list := range u.Lists {
			set(unchecked, float64(u.Count), string(list), u.Reason)
		}
	}
	set(sweptAt, float64(max(0, status.Sweep.FinishedAt.UnixMilli()))/1000)
	set(sweepTook, status.Sweep.Seconds)
	set(inventory, float64(status.Sweep.Downstreams))
	set(asOf, float64(max(0, status.Health.AsOf.UnixMilli()))/1000)
	set(unseen, float64(len(slices.DeleteFunc(slices.Clone(status.Sweep.Unseen), func(u report.Unseen) bool { return !u.Needed }))))
	for d, holds := range map[*prometheus.Desc]bool{leader: s.Leading(), connected: status.Health.Connected, synced: status.Health.Synced, hasLeader: status.Health.Leader != ""} {
		if holds {
			set(d, 1)
		} else {
			set(d, 0)
		}
	}
}

type series struct {
	desc          *prometheus.Desc
	policy, label string
}

func tally(status report.Status, cleanups []*v1alpha1.Cleanup) map[series]float64 {
	counts := map[series]float64{}
	for _, f := range status.Sweep.Orphans {
		counts[series{orphans, f.Policy.String(), f.Action}]++
	}
	sweep := status.Sweep
	for desc, findings := range map[*prometheus.Desc][]report.Finding{
		drifted: sweep.Drifted, undecided: sweep.Undecided, missing: slices.Concat(sweep.Missing, sweep.Unevaluated), unadopted: sweep.Unadopted, leftovers: sweep.Leftovers,
	} {
		for _, f := range findings {
			counts[series{desc, f.Policy.String(), string(f.Reason)}]++
		}
	}
	byPhase := map[v1alpha1.Phase]*prometheus.Desc{v1alpha1.Held: held, v1alpha1.Failed: failed}
	for _, c := range cleanups {
		if c.Stalled(time.Now()) {
			counts[series{stalled, c.Spec.Policy.String(), string(c.Status.Reason)}]++
		}
		for _, e := range c.LostHolds(time.Now()) {
			counts[series{lostHolds, c.Spec.Policy.String(), string(e.LostHold.Reason)}]++
		}
		if desc := byPhase[c.Status.Phase]; desc != nil {
			counts[series{desc, c.Spec.Policy.String(), string(c.Status.Reason)}]++
		}
	}
	return counts
}
