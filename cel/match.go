package cel

import (
	"context"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/labels"
)

// Match judges one object, whatever operations the rules list. With a nil
// Cluster it makes no call, and what needs a lookup is unknown.
func (p *Policy) Match(ctx context.Context, t Trigger, cluster Cluster) Verdict {
	return p.match(ctx, t, cluster, nil)
}

// Explain returns the verdict of every clause, also of those that Match would not reach.
func (p *Policy) Explain(ctx context.Context, t Trigger, cluster Cluster) []Verdict {
	var steps, conditions []Verdict
	p.match(ctx, t, cluster, func(v Verdict) {
		if v.Clause != nil && strings.HasPrefix(v.Clause.Field, "spec.matchConditions") {
			conditions = append(conditions, v)
		} else {
			steps = append(steps, v)
		}
	})
	// Back into the order of the policy's text.
	slices.SortStableFunc(conditions, func(a, b Verdict) int {
		if d := len(a.Clause.Field) - len(b.Clause.Field); d != 0 {
			return d
		}
		return strings.Compare(a.Clause.Field, b.Clause.Field)
	})
	return append(steps, conditions...)
}

// conjunction combines clauses: any false one decides, else the most telling unknown.
type conjunction struct {
	verdict Verdict
	observe func(Verdict)
}

func newConjunction(observe func(Verdict)) conjunction {
	return conjunction{Verdict{Result: Match, Detail: "it meets every rule, selector and condition"}, observe}
}

// add reports whether further clauses need to be judged.
func (c *conjunction) add(v Verdict) bool {
	if c.observe != nil {
		c.observe(v)
	}
	if weight(v) > weight(c.verdict) {
		c.verdict = v
	}
	return c.observe != nil || c.verdict.Result != NoMatch
}

func weight(v Verdict) int {
	switch {
	case v.Result == Match:
		return 0
	case v.Result == NoMatch:
		return 4
	case v.Cause == MissingKey:
		// Once witnessed it is a false condition, so it decides as one would.
		return 3
	case v.MightMatch():
		return 1
	default:
		return 2
	}
}

func (p *Policy) match(ctx context.Context, t Trigger, cluster Cluster, observe func(Verdict)) Verdict {
	all := newConjunction(observe)
	if p.Err != nil {
		all.add(unknown(Broken, nil, "the policy does not compile"))
		return all.verdict
	}
	if all.add(p.judgeRules(t)); all.verdict.Cause == Unreadable {
		return all.verdict
	}
	if p.loops || len(p.lookups) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = p.withDeadline(ctx, cluster)
		defer cancel()
	}
	if clause := p.excepted(ctx, t); clause != nil {
		excepted := unknown(Excepted, clause, "covers it")
		all.add(excepted)
		return excepted
	}
	if observe == nil && all.verdict.Result == NoMatch {
		return all.verdict
	}
	if p.objectSelector != nil && !all.add(p.objectSelector.judge(t.labels())) {
		return all.verdict
	}
	if p.namespaceSelector != nil && !all.add(p.judgeNamespace(t)) {
		return all.verdict
	}
	e := &evaluation{ctx: ctx, policy: p, trigger: t, cluster: cluster}
	conditions := e.all(p.conditions, observe)
	all.observe = nil
	all.add(conditions)
	return all.verdict
}

func (p *Policy) withDeadline(ctx context.Context, cluster Cluster) (context.Context, context.CancelFunc) {
	if cluster != nil && len(p.lookups) > 0 {
		return context.WithTimeoutCause(ctx, lookupDeadline, errTimeLimit)
	}
	return context.WithTimeoutCause(ctx, computeDeadline, errTimeLimit)
}

func (p *Policy) judgeNamespace(t Trigger) Verdict {
	s := p.namespaceSelector
	switch {
	case t.isNamespace():
		return s.judge(t.labels())
	case t.Object.GetNamespace() == "":
		return decided(true, &s.clause, "does not apply outside namespaces", "")
	case t.Namespace == nil:
		return unknown(LookupFailed, &s.clause, "needs the namespace, which could not be read")
	default:
		return s.judge(labels.Set(t.Namespace.Labels))
	}
}

func (e *evaluation) all(conditions []*program, observe func(Verdict)) Verdict {
	all := newConjunction(observe)
	var failedLookup *Verdict
	for _, condition := range conditions {
		v := e.condition(condition)
		if v.Cause == LookupFailed && e.cluster != nil && failedLookup == nil && all.verdict.Result != NoMatch {
			failed := v
			failedLookup = &failed
		}
		if !all.add(v) {
			break
		}
	}
	if failedLookup != nil {
		return *failedLookup
	}
	return all.verdict
}

func (e *evaluation) condition(c *program) Verdict {
	e.cause, e.resting, e.costly = "", c.breaker.resting(e.trigger), false
	out := e.run(c)
	c.breaker.record(e)
	result, isBool := out.(types.Bool)
	switch {
	// CEL absorbs an error only where the result is the same either way. That
	// is enough for the request, but a failed lookup is never trusted.
	case isBool && (e.cause == "" || e.cause == Unrepeatable):
		return decided(bool(result), &c.clause, "is true", "is false")
	case e.cause != "":
		return unknown(e.cause, &c.clause, e.detail)
	}
	err, isErr := out.(*types.Err)
	switch {
	case !isErr:
		return unknown(Failed, &c.clause, "does not return a bool")
	case c.ownReads[err.NodeID()] && strings.HasPrefix(err.Error(), "no such key"):
		return unknown(MissingKey, &c.clause, "reads a missing key"+strings.Replace(e.quote(err), ": no such key", "", 1))
	default:
		return unknown(Failed, &c.clause, "fails"+e.quote(err))
	}
}
