package cel

import (
	"errors"
	"time"

	"github.com/google/cel-go/cel"
	"k8s.io/apiserver/pkg/cel/library"
)

const (
	// costLimit is what Kubernetes allows one CEL expression.
	costLimit = 1_000_000
	// restingLimit takes its place during a rest. It is a few milliseconds' work, and more than most expressions ever need.
	restingLimit = costLimit / 100
	// maxWanted is the most objects that one trigger may generate under one policy.
	maxWanted = 1000

	computeDeadline = time.Second
	lookupDeadline  = 10 * time.Second
)

// errTimeLimit tells our own deadline from the caller's, which says nothing about the trigger.
var errTimeLimit = errors.New("the time limit has passed")

// limits is the library that puts programs under a cost limit and the deadline.
type limits struct{ cost uint64 }

func (limits) CompileOptions() []cel.EnvOption { return nil }

func (l limits) ProgramOptions() []cel.ProgramOption {
	return []cel.ProgramOption{
		cel.CostTracking(&library.CostEstimator{}), cel.CostLimit(l.cost), cel.InterruptCheckFrequency(100),
	}
}

// limited is something compiled under each cost limit, since CEL takes the limit when it plans.
type limited[T any] struct {
	full T
	// resting compiles on its first call: most policies never rest.
	resting func() T
}

func (l limited[T]) under(resting bool) T {
	if resting {
		return l.resting()
	}
	return l.full
}
