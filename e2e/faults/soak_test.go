package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// soak flaps triggers at random while gpol-reaper and Kyverno are killed and started again.
func soak(r *rig) {
	const (
		flapsPerRound = 60
		// pace keeps well below the rate at which Kyverno chokes.
		pace = 25 * time.Millisecond
	)
	random := rand.New(rand.NewPCG(r.seed(), 0))
	policy := r.configMaps(r.ID)
	// What changes while gpol-reaper is down would otherwise wait for an approval.
	policy.Cleanup = "auto"
	r.Policy(policy)
	r.kyvernoLoses = r.Kyverno != cluster.Versions[0]
	triggers, p := r.triggers(200), r.start()

	optedOut := make([]bool, len(triggers))
	flap := func(mayOptIn bool) {
		// A few triggers get most of the changes, so that changes overtake cleanups.
		i := random.IntN(len(triggers))
		if random.IntN(2) == 0 {
			i %= 10
		}
		switch {
		case !optedOut[i]:
			r.release(triggers[i])
			r.Label(triggers[i], []string{r.Off(), r.Off(), r.ID + "=off"}[random.IntN(3)])
			optedOut[i] = true
		case mayOptIn:
			r.Label(triggers[i], r.On())
			optedOut[i] = false
		}
	}
	restartReaper := func(ctx context.Context) error {
		p.Kill()
		return p.Start(ctx)
	}
	restartKyverno := func(ctx context.Context) error { return errors.Join(r.StopKyverno(ctx), r.StartKyverno(ctx)) }
	rounds := []struct {
		name     string
		restarts []func(context.Context) error
		// Nothing generates for a trigger that opts in while Kyverno's admission controller is down.
		mayOptIn bool
	}{
		{"gpol-reaper", []func(context.Context) error{restartReaper}, true},
		{"gpol-reaper and the background controller", []func(context.Context) error{restartReaper, r.RestartBackground}, true},
		{"all of Kyverno", []func(context.Context) error{restartKyverno}, false},
	}
	random.Shuffle(len(rounds), func(i, j int) { rounds[i], rounds[j] = rounds[j], rounds[i] })
	for _, round := range rounds {
		r.Logf("%s restarting %s", time.Now().Format("15:04:05.000"), round.name)
		var restarts errgroup.Group
		at := random.IntN(flapsPerRound / 2)
		for i := range flapsPerRound {
			if i == at {
				for _, restart := range round.restarts {
					restarts.Go(func() error { return restart(r.Context()) })
				}
			}
			flap(round.mayOptIn)
			time.Sleep(pace)
		}
		r.Must(restarts.Wait())
		r.Must(r.Drain(r.Context()))
	}
}
