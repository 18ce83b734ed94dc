package judge_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/engine"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// history drives the real index and judge, and the model beside them.
type history struct {
	*rapid.T
	model
	cluster *kubetest.Server
	engine  *engine.Engine
	stop    func()
	// faults has the function that lifts each one in force.
	faults map[string]func()
}

func TestNothingWantedIsEverDeletedAndEveryPlainOrphanIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			h := &history{T: t, cluster: kubetest.New(), faults: map[string]func(){}, stop: func() {}, model: model{
				policies: map[string]variant{}, broken: map[string]bool{}, triggers: map[string]trigger{}, opted: map[string]bool{},
			}}
			defer func() { h.stop() }()
			h.begin()
			steps := []func(){
				h.editTrigger, h.editTrigger, h.editTrigger, h.deleteTrigger, h.relabel, h.editPolicy, h.setSetting,
				h.toggleFault, h.toggleFault, h.generate, h.generate, h.sweep, h.restart,
			}
			for _, step := range rapid.SliceOfN(rapid.IntRange(0, len(steps)-1), 8, 20).Draw(t, "steps") {
				steps[step]()
				h.rule()
			}
			h.end()
		})
	})
}

func draw[T any](h *history, what string, from ...T) T {
	return rapid.SampledFrom(from).Draw(h.T, what)
}

func (h *history) begin() {
	h.setOpted("a", true)
	h.setOpted("b", true)
	h.setSetting()
	for _, name := range policyNames {
		h.setPolicy(name, draw(h, name, working...))
	}
	for _, key := range triggerKeys {
		h.setTrigger(key)
	}
	h.generate()
	h.restart()
	h.sweep()
}

func (h *history) restart() {
	h.Log("restart")
	h.stop()
	var err error
	if h.engine, err = engine.New(h.cluster.Config(), engine.Options{Managers: downstream.Managers()}); err != nil {
		h.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { h.engine.Run(ctx) })
	h.stop = func() { cancel(); running.Wait() }
}

// change makes one that the watch sees, or one that it misses.
func (h *history) change(resource string, do func()) {
	if draw(h, "the watch expires", false, false, false, true) {
		h.cluster.Expire(resource, do)
	} else {
		do()
	}
}

func (h *history) setTrigger(key string) {
	h.triggers[key] = trigger{draw(h, key+" under", "p", "q", "", "pq"), draw(h, key+" asks for", objectNames...)}
	h.cluster.Apply(h.triggers[key].object(key))
}

func (h *history) editTrigger() {
	h.change("serviceaccounts", func() { h.setTrigger(draw(h, "edit", triggerKeys...)) })
}

func (h *history) deleteTrigger() {
	key := draw(h, "delete", triggerKeys...)
	delete(h.triggers, key)
	h.change("serviceaccounts", func() { h.cluster.Delete("serviceaccounts", key) })
}

func (h *history) setOpted(namespace string, opted bool) {
	h.opted[namespace] = opted
	h.cluster.Apply(kubetest.Plain("Namespace", namespace, "opted="+strconv.FormatBool(opted)))
}

func (h *history) relabel() {
	namespace := draw(h, "relabel", "a", "b")
	h.change("namespaces", func() { h.setOpted(namespace, !h.opted[namespace]) })
}

func (h *history) setPolicy(name string, v variant) {
	switch delete(h.broken, name); v {
	case deleted:
		delete(h.policies, name)
		h.cluster.Delete("generatingpolicies", name)
		return
	case broken:
		h.broken[name] = true
	default:
		h.policies[name] = v
	}
	h.cluster.Apply(v.policy(name).Object())
}

func (h *history) editPolicy() {
	h.setPolicy(draw(h, "policy", policyNames...), draw(h, "now", slices.Concat(working, []variant{broken, deleted})...))
}

func (h *history) setSetting() {
	h.setting = draw(h, "setting", objectNames...)
	h.cluster.Apply(kubetest.Plain("Secret", "a/setting", "name="+h.setting))
}

func (h *history) sweep() {
	h.Log("sweep")
	h.engine.Index.Refresh()
	// Past the longest backoff of a watch.
	time.Sleep(7 * time.Second)
}

func (h *history) toggleFault() {
	faults := map[string]func() func(){
		"lookups fail":        func() func() { return h.cluster.Fail("get secrets", kubetest.ErrUnavailable) },
		"lookups are slow":    func() func() { return h.cluster.Delay("get secrets", 100*time.Millisecond) },
		"triggers not listed": func() func() { return h.cluster.Fail("list serviceaccounts", kubetest.ErrUnavailable) },
	}
	name := draw(h, "toggle", slices.Sorted(maps.Keys(faults))...)
	if lift := h.faults[name]; lift != nil {
		lift()
		delete(h.faults, name)
	} else {
		h.faults[name] = faults[name]()
	}
}

// generate is Kyverno, which labels a shared object for one of those who want it.
func (h *history) generate() {
	for _, name := range objectNames {
		if wanting := h.wanting(name); len(wanting) > 0 && h.cluster.Get("configmaps", "a/"+name) == nil {
			first := draw(h, name+" is generated for", wanting...)
			h.cluster.Apply(kubetest.Downstream("a/"+name, first.policy, h.cluster.Get("serviceaccounts", first.trigger)))
		}
	}
}

// rule judges every object as for a witnessed change, which no budget would stop, and deletes what it may.
func (h *history) rule() (kept []judge.Ruling) {
	synctest.Wait()
	for _, key := range h.cluster.Keys("configmaps") {
		o := h.engine.Index.Parse(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, h.cluster.Get("configmaps", key))
		ctx, j := context.Background(), h.engine.NewJudge(func(*decide.Facts) error { return nil })
		r := j.Recheck(ctx, judge.Ruling.Deletes, func() []judge.Ruling { return j.Confirm(ctx, judge.Case{Subject: o.Subject, Witnessed: true}, o) })[0]
		if r.Action != decide.Delete {
			kept = append(kept, r)
			continue
		}
		if wanting := h.wanting(o.Name); len(wanting) > 0 {
			h.Fatalf("%s is deleted because %s, and %v want it", key, r.Message, wanting)
		}
		h.cluster.Delete("configmaps", key)
	}
	return kept
}

func (h *history) end() {
	for _, lift := range h.faults {
		lift()
	}
	h.generate()
	h.sweep()
	h.sweep()
	for _, r := range h.rule() {
		if len(h.wanting(r.Object.Name)) == 0 && h.provable(r.Object.Subject.Policy) {
			h.Fatalf("the orphan %s stays: %s: %s", r.Object.Key, r.Reason, r.Message)
		}
	}
}
