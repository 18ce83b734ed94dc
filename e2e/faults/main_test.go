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
	takeTurns(t, cluster.Versions[0], []fault{
		{"webhook-unreachable", webhookUnreachable},
		{"queue-full", queueFull},
		{"runaway-policies", runawayPolicies},
		{"forged-reviews", forgedReviews},
		{"outstanding", outstandingRequests},
		{"crash-asking", crashWhileAsking},
		{"crash-disowning", crashWhileDisowning},
		{"takeover", takeover},
	})
}

func TestClusterFaults(t *testing.T) {
	takeTurns(t, cluster.Versions[0], []fault{
		{"api-errors", apiErrors},
		{"expired-watches", expiredWatches},
		{"permission-revoked", permissionRevoked},
		{"delete-obstructed", deleteObstructed},
		{"kyverno-down", kyvernoDown},
		{"api-restart", apiServerRestart},
		{"soak", soak},
		{"kyverno-uninstalled", kyvernoUninstalled}, // Last: it ruins the cluster.
	})
}

func TestOlderKyverno(t *testing.T) {
	takeTurns(t, cluster.Versions[1], []fault{{"soak", soak}})
}

type fault struct {
	name string
	test func(*rig)
}

// clusters bounds how many run at once.
var clusters = make(chan struct{}, 2)

// takeTurns gives each test the whole of one cluster, and then checks how it ended.
func takeTurns(t *testing.T, kyverno string, faults []fault) {
	t.Parallel()
	clusters <- struct{}{}
	t.Cleanup(func() { <-clusters })
	c, err := cluster.Start(t.Context(), cluster.Options{Kyverno: kyverno, Log: os.Stderr})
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
