package cel

import (
	"sync/atomic"
	"time"

	"github.com/google/cel-go/cel"
	"k8s.io/apiserver/pkg/cel/library"
)

const (
	// costLimit is what Kubernetes allows one CEL expression.
	costLimit = 1_000_000
	// maxWanted is the most objects that one trigger may generate under one policy.
	maxWanted = 1000

	computeDeadline = time.Second
	lookupDeadline  = 10 * time.Second

	strikesToRest = 3
	restPeriod    = 30 * time.Second
)

// limits is the library that puts programs under the cost limit and the deadline.
type limits struct{}

func (limits) CompileOptions() []cel.EnvOption { return nil }

func (limits) ProgramOptions() []cel.ProgramOption {
	return []cel.ProgramOption{
		cel.CostTracking(&library.CostEstimator{}), cel.CostLimit(costLimit), cel.InterruptCheckFrequency(100),
	}
}

// breaker rests an expression that keeps running into a limit. Without it, a
// runaway policy would spend its deadline on every object and starve the others.
type breaker struct {
	strikes atomic.Int32
	until   atomic.Int64
}

func (b *breaker) resting() bool {
	return b.tripped() && time.Now().UnixNano() < b.until.Load()
}

func (b *breaker) tripped() bool { return b.strikes.Load() >= strikesToRest }

func (b *breaker) record(overLimit bool) {
	switch {
	case overLimit:
		b.until.Store(time.Now().Add(restPeriod).UnixNano())
		b.strikes.Add(1)
	case b.strikes.Load() != 0:
		b.strikes.Store(0)
	}
}

const restingDetail = "is resting, because it went over a limit several times in a row"
