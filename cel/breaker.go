package cel

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/lru"
)

const (
	strikesToRest = 3
	restPeriod    = 30 * time.Second
	// tenantsToRestAll go over a limit when the fault is the policy's, and not a trigger's.
	tenantsToRestAll = 8
	// strikesLast longer than the usual time between two sweeps, so that each costs one try and not three.
	strikesLast = 10 * time.Minute
	maxExempt   = 1024
)

// breaker rests an expression for the tenants whose triggers keep taking it over a limit. Without it, each
// of them would spend the whole deadline. A resting expression still runs, under restingLimit: a cheap
// trigger gets its answer whatever its neighbours do, so nobody can put a revocation off by causing a rest.
type breaker struct {
	// until is the end of the last rest, in Unix nanoseconds.
	until atomic.Int64

	mu sync.Mutex
	// struck has at most tenantsToRestAll, the most recent last.
	struck []strikes
	// exempt are the tenants that need more than restingLimit, and stay within the full one. Others' strikes never rest them.
	exempt *lru.Cache
}

type strikes struct {
	tenant string
	count  int
	last   time.Time
}

// tenant is the trigger's namespace. A Namespace counts as being in itself, and another cluster-scoped trigger stands alone.
func (t Trigger) tenant() string {
	if namespace := t.namespaceName(); namespace != "" {
		return namespace
	}
	return "/" + t.Object.GetName()
}

func (b *breaker) resting(t Trigger) bool {
	if until := b.until.Load(); until == 0 || time.Now().UnixNano() >= until {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	tenant := t.tenant()
	if i := b.index(tenant); i >= 0 && b.struck[i].count >= strikesToRest && time.Since(b.struck[i].last) < restPeriod {
		return true
	}
	if len(b.struck) < tenantsToRestAll {
		return false
	}
	_, exempt := b.exemptions().Get(tenant)
	return !exempt
}

// record notes how an evaluation under the full limits has ended.
func (b *breaker) record(e *evaluation) {
	overLimit := e.cause == OverLimit
	if e.resting || e.trigger.Unverified || (!overLimit && !e.costly) || (e.ctx.Err() != nil && !errors.Is(context.Cause(e.ctx), errTimeLimit)) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	s := strikes{tenant: e.trigger.tenant(), last: time.Now()}
	if !overLimit {
		b.exemptions().Add(s.tenant, nil)
		return
	}
	b.exemptions().Remove(s.tenant)
	b.struck = slices.DeleteFunc(b.struck, func(old strikes) bool { return s.last.Sub(old.last) > strikesLast })
	if i := b.index(s.tenant); i >= 0 {
		s.count = b.struck[i].count
		b.struck = slices.Delete(b.struck, i, i+1)
	} else if len(b.struck) == tenantsToRestAll {
		b.struck = slices.Delete(b.struck, 0, 1)
	}
	s.count++
	b.struck = append(b.struck, s)
	b.until.Store(s.last.Add(restPeriod).UnixNano())
}

func (b *breaker) index(tenant string) int {
	return slices.IndexFunc(b.struck, func(s strikes) bool { return s.tenant == tenant })
}

func (b *breaker) exemptions() *lru.Cache {
	if b.exempt == nil {
		b.exempt = lru.New(maxExempt)
	}
	return b.exempt
}
