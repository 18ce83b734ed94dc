package server

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
)

// coveringSeeds histories bring about all that is exercised.
const coveringSeeds = 12

// exercised is what the histories must bring about with us, beside each kind of step. Otherwise the test could pass for lack of trying.
var exercised = []string{
	"gate.gpol-reaper.io refused CREATE", "gate.gpol-reaper.io refused DELETE", "holds.gpol-reaper.io refused DELETE", "unlabelled.gpol-reaper.io refused DELETE",
	"gate.gpol-reaper.io was down for DELETE", "holds.gpol-reaper.io was down for DELETE",
	"our request had deleteDownstream true", "our request had deleteDownstream false", "a shared object outlived its first trigger",
	"Kyverno deleted a ConfigMap", "Kyverno deleted a RoleBinding", "Kyverno deleted a Secret",
	"Kyverno put an object back", "Kyverno reverted an edit", "Kyverno rotated a clone", "Kyverno restored its cache",
	"Kyverno undid its own update", "Kyverno's update failed",
	"a record of drift was Done Repaired", "a record of drift was Done Replaced", "a record of drift was Held RandomValue",
}

// TestThePromise plays each random history against a model of Kyverno twice, with us and without. promise_rules_test.go says what must hold.
// PROMISE_SEEDS sets the number of histories, and -run 'TestThePromise/seed/^7$' picks one of them. The seed fixes
// the history but not the order of goroutines, so a breach that needs a race may take a -count. -short leaves a failing history as long as it is.
func TestThePromise(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("PROMISE_SEEDS"), fmt.Sprint(defaultSeeds)), 10, 32)
	if err != nil {
		t.Fatal("PROMISE_SEEDS must be a number: ", err)
	}
	seen, played := newTally(), atomic.Int32{}
	t.Run("seed", func(t *testing.T) {
		for seed := range seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				played.Add(1)
				h := randomHistory(seed)
				for _, b := range playBoth(t, h, seen) {
					if b.gap != "" {
						seen.add("known gap: " + b.gap)
						continue
					}
					h.steps = h.steps[:b.number]
					t.Errorf("seed %d: %s\n%s%s", seed, b, h, b.explain())
					if !testing.Short() {
						h, b = shorten(t, h, b)
						t.Logf("Fewer steps do it too: %s\n%s%s", b, h, b.explain())
					}
					return
				}
			})
		}
	})
	if played.Load() < coveringSeeds || uint64(played.Load()) < seeds {
		return
	}
	for _, what := range slices.Sorted(maps.Keys(seen.counts)) {
		t.Logf("%5d times: %s", seen.counts[what], what)
	}
	for _, what := range exercised {
		if seen.counts[what] == 0 {
			t.Errorf("in no history: %s", what)
		}
	}
	for a := range actionWeights {
		if seen.counts[string(a)] == 0 {
			t.Errorf("in no history: %s", a)
		}
	}
}

func playBoth(t *testing.T, h history, seen *tally) []breach {
	return breaches(h, playHistory(t, h, true, seen), playHistory(t, h, false, newTally()), seen)
}

// shorten leaves out the steps that a breach of the same rule does not need.
func shorten(t *testing.T, h history, b breach) (history, breach) {
	for _, size := range []int{8, 3, 2, 1, 1} {
		for end := len(h.steps); end > 0; end = min(end-size, len(h.steps)) {
			fewer := history{h.policies, slices.Delete(slices.Clone(h.steps), max(0, end-size), end)}
			found := playBoth(t, fewer, newTally())
			if i := slices.IndexFunc(found, func(again breach) bool { return again.rule == b.rule && again.gap == "" }); i >= 0 {
				h, b = history{h.policies, fewer.steps[:found[i].number]}, found[i]
			}
		}
	}
	return h, b
}
