package index_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/engine"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const (
	accounts = "serviceaccounts"
	// lookup is true if the Secret a/switch exists, and lookups matches the request for it.
	lookup  = "resource.Get('v1', 'secrets', 'a', 'switch').metadata.?labels[?'state'].orValue('on') == 'on'"
	lookups = "get secrets"
	optedIn = "namespaceSelector: {matchLabels: {opted: in}}"
)

// rig is an Index on a cluster that has the namespaces a and b, and the Secret that lookup reads.
type rig struct {
	*testing.T
	*kubetest.Server
	*index.Index
	engine *engine.Engine

	mu   sync.Mutex
	lost []index.Transition
}

func inBubble(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, Server: kubetest.New()}
		r.Apply(kubetest.Plain("Namespace", "a", "opted=in"))
		r.Apply(kubetest.Plain("Namespace", "b", "opted=in"))
		r.Apply(kubetest.Plain("Secret", "a/switch"))
		test(r)
	})
}

func (r *rig) start(policies ...kubetest.Policy) {
	for _, p := range policies {
		r.Apply(p.Object())
	}
	var err error
	if r.engine, err = engine.New(r.Config(), engine.Options{Managers: downstream.Managers()}); err != nil {
		r.Fatal(err)
	}
	r.Index = r.engine.Index
	r.Listen(index.Listener{Lost: func(t index.Transition) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lost = append(r.lost, t)
	}})
	var running sync.WaitGroup
	running.Go(func() { r.engine.Run(r.Context()) })
	r.Cleanup(running.Wait)
	pass(3 * time.Second)
	for _, p := range r.engine.Policies.Set().All {
		if p.Err != nil {
			r.Logf("policy %s does not compile: %v", p.Name, p.Err)
		}
	}
}

// pass lets time go by, and returns when nothing more happens at that moment.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) account(key string, labels ...string) *kubetest.Object {
	return r.Apply(kubetest.Plain("ServiceAccount", key, labels...))
}

// accounts makes some with the keys <prefix>0, <prefix>1 and so on.
func (r *rig) accounts(prefix string, n int, labels ...string) {
	for i := range n {
		r.account(fmt.Sprint(prefix, i), labels...)
	}
}

func keyOf(kind, key string) cel.Key {
	namespace, name, _ := strings.Cut(key, "/")
	return cel.Key{GroupKind: schema.GroupKind{Kind: kind}, Namespace: namespace, Name: name}
}

func (r *rig) policy(name string) *cel.Policy { return r.engine.Policies.Set().Named(name)[0].Policy }

// transitions returns those since it was last called.
func (r *rig) transitions() (all []index.Transition) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	all, r.lost = r.lost, nil
	return all
}

// wantLost takes transitions as "<cause> <policy> <trigger>: <dropped names>", in any order. No time passes.
func (r *rig) wantLost(want ...string) {
	r.Helper()
	var got []string
	for _, t := range r.transitions() {
		line := fmt.Sprintf("%s %s %s/%s:", t.Cause, t.Policy.Name, t.Trigger.Namespace, t.Trigger.Name)
		for _, key := range t.Dropped {
			line += " " + key.Name
		}
		got = append(got, line)
	}
	r.same("the transitions", got, want)
}

// wantClaims takes the claims on a ConfigMap as "<policy> <trigger>".
func (r *rig) wantClaims(key string, want ...string) {
	r.Helper()
	synctest.Wait()
	var got []string
	for _, e := range r.WantedBy(keyOf("ConfigMap", key)) {
		got = append(got, e.Policy.Name+" "+e.Trigger().Name)
	}
	r.same("the claims on "+key, got, want)
}

// wantUnknown takes the policies that are the unknown sharers of a ConfigMap now. A lasting one ends in "!".
func (r *rig) wantUnknown(key string, want ...string) {
	r.Helper()
	synctest.Wait()
	var got []string
	for _, spot := range r.UnknownSharers(keyOf("ConfigMap", key), time.Now()) {
		switch {
		case spot.Policy == nil:
			got = append(got, "all")
		case spot.Lasting:
			got = append(got, spot.Policy.Name+"!")
		default:
			got = append(got, spot.Policy.Name)
		}
	}
	r.same("the unknown sharers of "+key, got, want)
}

func (r *rig) wantMatches(policy string, want int) {
	r.Helper()
	synctest.Wait()
	if got := r.Matches(r.policy(policy)); got != want {
		r.Errorf("policy %s matches %d triggers, want %d", policy, got, want)
	}
}

func (r *rig) wantSettled() {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	if err := r.Settle(ctx); err != nil {
		r.Fatal("the index did not settle")
	}
}

func (r *rig) same(what string, got, want []string) {
	r.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		r.Errorf("%s are %q, want %q", what, got, want)
	}
}
