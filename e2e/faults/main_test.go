// Package faults breaks gpol-reaper, Kyverno and the API server, and checks that
// in the end no wanted object is lost, no orphan is left unreported, no user's
// write was refused and nothing of ours is stranded.
package faults

import (
	"os"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

func TestReaperFaults(t *testing.T) {
	takeTurns(t, cluster.ProtectedSetup.Options, []fault{
		{"webhook-unreachable", webhookUnreachable},
		{"queue-full", queueFull},
		{"runaway-policies", runawayPolicies},
		{"forged-reviews", forgedReviews},
		{"outstanding", outstandingRequests},
		{"crash-asking", crashWhileAsking},
		{"crash-deleting", crashWhileDeleting},
		{"old-contents-first", oldContentsComeFirst},
		{"crash-replacing", crashWhileReplacing},
		{"unmarked-request", unmarkedRequest},
		{"takeover", takeover},
	})
}

func TestClusterFaults(t *testing.T) {
	takeTurns(t, cluster.Options{Kyverno: cluster.Versions[0]}, []fault{
		{"api-errors", apiErrors},
		{"cut-off", cutOff},
		{"no-leader", noLeader},
		{"expired-watches", expiredWatches},
		{"sharer-lookup-fails", sharerLookupFails},
		{"sharer-looks-up", sharerLooksUp},
		{"permission-revoked", permissionRevoked},
		{"delete-obstructed", deleteObstructed},
		{"kyverno-down", kyvernoDown},
		{"api-restart", apiServerRestart},
		{"soak", soak},
		{"kyverno-uninstalled", kyvernoUninstalled}, // Last: it ruins the cluster.
	})
}

// TestGate has the conditions of docs/gate.md, by number. The sixth needs the older Kyverno.
func TestGate(t *testing.T) {
	takeTurns(t, cluster.ProtectedSetup.Options, []fault{
		{"gate-1-only-kyverno", onlyKyverno},
		{"gate-2-fails-open", failsOpen},
		{"gate-3-create-only", createOnlyRevocation},
		{"gate-3-kyvernos-own", kyvernosToActOn},
		{"gate-4-heals", wrongRefusalHeals},
		{"gate-5-replicas", replicasAnswerAlike},
		{"gate-7-forged", forgedAtTheGate},
		{"delay-restart", delaySurvivesRestart},
	})
}

func TestOlderKyverno(t *testing.T) {
	takeTurns(t, cluster.Options{Kyverno: cluster.Versions[1]}, []fault{{"gate-6-not-on-118", notOn118}, {"soak", soak}})
}

func TestOlderKyvernoWithTenWorkers(t *testing.T) {
	takeTurns(t, cluster.Options{Kyverno: cluster.Versions[1], Workers: 10}, []fault{{"mislabelled", mislabelled}})
}

type fault struct {
	name string
	test func(*rig)
}

// clusters bounds how many run at once.
var clusters = make(chan struct{}, 2)

// takeTurns gives each test the whole of one cluster, and then checks how it ended.
func takeTurns(t *testing.T, options cluster.Options, faults []fault) {
	t.Parallel()
	clusters <- struct{}{}
	t.Cleanup(func() { <-clusters })
	options.Log = os.Stderr
	c, err := cluster.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	if err := c.InstallReaper(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			r := newRig(t, c, f.name)
			f.test(r)
			r.expectRest()
		})
	}
}
