package server

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/certs"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// This file plays a history, and notes what exists after each step.

// An object's data says where its contents are from. Labels would not: tenants forge them.
const fromPolicy, fromTenant, fromForger = "policy", "tenant", "forger"

type objectState struct {
	uid            types.UID
	from, password string
}

type snapshot struct {
	objects  map[objectName]objectState
	cleanups []api.Cleanup
}

// tally counts what really happened.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

type player struct {
	*rig
	api    *admittingAPI
	model  *kyvernoModel
	withUs bool
	// writes makes each update differ from the last.
	writes int
}

// playHistory returns what exists at the start, and after each step's pause.
func playHistory(t *testing.T, h history, withUs bool, seen *tally) (snapshots []snapshot) {
	inBubble(t, func(r *rig) {
		r.options.SweepInterval, r.options.WebhookService = promiseSweep, "gpol-reaper"
		for _, kind := range judge.DefaultHoldKinds() {
			r.options.HoldKinds = append(r.options.HoldKinds, schema.ParseGroupKind(kind))
		}
		front := &admittingAPI{t: r.T, cluster: r.cluster, client: dynamic.NewForConfigOrDie(r.cluster.Config()), seen: seen}
		p, f := &player{rig: r, api: front, model: &kyvernoModel{api: front, policies: h.policies}, withUs: withUs}, h.first()
		p.setUp(h, f)
		snapshots = append(snapshots, p.snapshot())
		for _, s := range h.steps {
			if f = f.after(s); p.take(s, f) {
				seen.add(string(s.action))
			}
			pass(s.pause)
			snapshots = append(snapshots, p.snapshot())
		}
		p.model.stop()
	})
	return snapshots
}

func (p *player) setUp(h history, f facts) {
	p.cluster.Apply(kubetest.Plain("Namespace", "b"))
	p.cluster.Apply(kubetest.Plain("Namespace", "vault"))
	p.rotate()
	older := kubetest.Plain("ServiceAccount", olderTrigger)
	older.SetLabels(f.labels[olderTrigger])
	p.cluster.Apply(older)
	pass(time.Minute)
	for _, policy := range h.policies {
		p.cluster.Apply(policy.object())
	}
	p.model.start(p.Context())
	p.startReaper()
	for _, trigger := range []string{"a/x", "a/y"} {
		p.take(step{action: setLabel, trigger: trigger}, f)
	}
	pass(settling)
}

type noCertificate struct{ certs.Source }

func (noCertificate) CABundle() []byte { return nil }

// startReaper also registers the webhooks and serves them. What it has registered outlasts it.
func (p *player) startReaper() {
	if !p.withUs {
		return
	}
	p.follow()
	s, stop := p.server, p.stop
	s.certs = noCertificate{}
	p.api.handler.Store(new(webhook.NewHandler(webhook.Options{
		Policies:  func(resource schema.GroupResource) []*cel.Policy { return s.Policies.Set().For(resource) },
		Namespace: s.Index.Namespace, Nominate: s.nominator.Nominate, Stays: s.stays, Gate: s.gate.Review, Author: s.author, Log: s.log,
	})))
	ctx, cancel := context.WithCancel(p.Context())
	var running sync.WaitGroup
	running.Go(func() { s.keepRegistered(ctx) })
	running.Go(func() { s.lead(ctx) })
	p.stop = func() { p.api.handler.Store(nil); cancel(); running.Wait(); stop() }
	p.Cleanup(p.stop)
	pass(time.Second)
}

// take reports whether the step could be taken. f are the facts after it.
func (p *player) take(s step, f facts) bool {
	trigger, object := p.cluster.Get(accounts, s.trigger), s.object.in(p.cluster)
	annotate := func(o *kubetest.Object) { o.SetAnnotations(map[string]string{annotation.Key: s.value}) }
	switch s.action {
	case setLabel:
		p.writeTrigger(s.trigger, func(o *kubetest.Object) { o.SetLabels(maps.Clone(f.labels[s.trigger])) })
	case touchTrigger:
		return trigger != nil && p.writeTrigger(s.trigger, func(*kubetest.Object) {})
	case annotateTrigger:
		return trigger != nil && p.writeTrigger(s.trigger, annotate)
	case deleteTrigger:
		if trigger != nil {
			p.model.admit(admissionv1.Delete, trigger, nil)
			pass(storing)
		}
		return p.api.remove(p.Context(), tenantUser, objectName{"ServiceAccount", s.trigger})
	case annotateObject:
		if object == nil {
			return false
		}
		annotate(object)
		_, err := p.api.update(p.Context(), tenantUser, object)
		return err == nil
	case deleteObject:
		return p.api.remove(p.Context(), tenantUser, s.object)
	case createOwn:
		return p.createAs(fromTenant, kubetest.Plain(s.object.kind, s.object.key))
	case plantLookAlike:
		return trigger != nil && p.plant(s, trigger)
	case flashLookAlike:
		if trigger == nil || !p.plant(s, trigger) {
			return false
		}
		pass(time.Second)
		return p.api.remove(p.Context(), tenantUser, s.object)
	case flipLookup:
		p.cluster.Label("secrets", switchKey, map[bool]string{true: "state=off", false: "state=on"}[f.switchedOff])
	case rotateSource:
		p.rotate()
	case passHourly:
		if f.kyvernoDown {
			return false
		}
		p.model.hourlyPass()
	case toggleReaper:
		if !f.reaperDown {
			p.startReaper()
		} else if p.withUs {
			p.stop()
		}
	case toggleKyverno:
		if f.kyvernoDown {
			p.model.stop()
		} else {
			p.model.start(p.Context())
		}
	}
	return true
}

// storing is how long Kyverno knows of a write to a trigger before it is stored.
const storing = 5 * time.Millisecond

func (p *player) writeTrigger(key string, change func(*kubetest.Object)) bool {
	before, after := p.cluster.Get(accounts, key), kubetest.Plain("ServiceAccount", key)
	if before != nil {
		after = before.DeepCopy()
	}
	change(after)
	p.writes++
	after.Object["secrets"] = []any{map[string]any{"name": fmt.Sprint("token-", p.writes)}}
	after.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "kubectl", Time: new(metav1.Now())}})
	if before == nil {
		p.model.admit(admissionv1.Create, nil, p.cluster.Apply(after))
		return true
	}
	p.model.admit(admissionv1.Update, before, after)
	pass(storing)
	_, err := p.api.update(p.Context(), tenantUser, after)
	p.api.check(err)
	return true
}

func (p *player) plant(s step, trigger *kubetest.Object) bool {
	o := p.model.render(modelPolicy{name: s.policy}, trigger, s.object)
	fields := o.GetManagedFields()
	fields[0].Manager = s.value
	o.SetManagedFields(fields)
	return p.createAs(fromForger, o)
}

func (p *player) createAs(from string, o *kubetest.Object) bool {
	o.Object["data"] = map[string]any{"from": from}
	_, err := p.api.create(p.Context(), tenantUser, o)
	return err == nil
}

func (p *player) rotate() {
	p.writes++
	source := kubetest.Plain(kindSecret, cloneSource)
	source.Object["data"] = map[string]any{"from": fromPolicy, "password": fmt.Sprintf("%04d", p.writes)}
	p.cluster.Apply(source)
}

func (p *player) snapshot() snapshot {
	all := snapshot{objects: map[objectName]objectState{}}
	for _, kind := range []string{kindConfigMap, kindSecret, kindBinding, kindClaim} {
		for _, key := range p.cluster.Keys(modelResources[kind].Resource) {
			if name := (objectName{kind, key}); key != cloneSource && key != switchKey {
				o := name.in(p.cluster)
				all.objects[name] = objectState{o.GetUID(), textField(o.Object, "data", "from"), textField(o.Object, "data", "password")}
			}
		}
	}
	for _, key := range p.cluster.Keys("cleanups") {
		var c api.Cleanup
		p.api.check(runtime.DefaultUnstructuredConverter.FromUnstructured(p.cluster.Get("cleanups", key).Object, &c))
		all.cleanups = append(all.cleanups, c)
	}
	return all
}
