package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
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

type objectState struct {
	uid types.UID
	// trigger is the one on its labels.
	trigger string
	contents
}

// reported is what we say about the objects, and what our requests have done to them since the last step.
type reported struct {
	drifted                map[objectName]api.Reason
	missing, renderedAgain map[objectName]bool
}

type snapshot struct {
	objects  map[objectName]objectState
	cleanups []api.Cleanup
	reported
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
	// converted has the Cleanups of earlier snapshots, by resourceVersion.
	converted map[string]api.Cleanup
}

// playHistory returns what exists at the start, and after each step's pause.
func playHistory(t *testing.T, h history, withUs bool, seen *tally) (snapshots []snapshot) {
	inBubble(t, func(r *rig) {
		p, f := r.newPlayer(h, withUs, seen), h.first()
		snapshots = append(snapshots, p.snapshot())
		for _, s := range h.steps {
			p.model.undoes.Store(s.undoes)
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

// newPlayer takes a history as far as its first step.
func (r *rig) newPlayer(h history, withUs bool, seen *tally) *player {
	r.options.SweepInterval, r.options.WebhookService = promiseSweep, "gpol-reaper"
	for _, kind := range judge.DefaultHoldKinds() {
		r.options.HoldKinds = append(r.options.HoldKinds, schema.ParseGroupKind(kind))
	}
	front := &admittingAPI{t: r.T, cluster: r.cluster, client: dynamic.NewForConfigOrDie(r.cluster.Config()), seen: seen}
	p := &player{rig: r, api: front, model: &kyvernoModel{api: front, policies: h.policies}, withUs: withUs, converted: map[string]api.Cleanup{}}
	p.setUp(h, h.first())
	return p
}

func (p *player) setUp(h history, f facts) {
	p.cluster.Apply(kubetest.Plain("Namespace", "b"))
	p.cluster.Apply(kubetest.Plain("Namespace", "vault"))
	p.rotate(f.password)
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
	pass(2 * promiseSweep)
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
	case setLabel, setOwner, setRole:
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
	case editObject:
		return object != nil && p.edit(object)
	case setLookedUpOwner:
		p.cluster.Label("secrets", switchKey, ownerLabel+"="+s.value)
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
		p.rotate(f.password)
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
	policy := p.model.policies[slices.IndexFunc(p.model.policies, func(policy modelPolicy) bool { return policy.name == s.policy })]
	o := p.model.render(policy, policy.outputs[slices.IndexFunc(policy.outputs, func(o output) bool { return o.of(s.trigger) == s.object })], trigger)
	fields := o.GetManagedFields()
	fields[0].Manager = s.value
	o.SetManagedFields(fields)
	return p.createAs(fromForger, o)
}

func (p *player) createAs(from string, o *kubetest.Object) bool {
	setField(o, from, "data", "from")
	_, err := p.api.create(p.Context(), tenantUser, o)
	return err == nil
}

// edit makes an intruder the owner, also of an object that is rendered without one.
func (p *player) edit(o *kubetest.Object) bool {
	c := contentsOf(o)
	if o.GetKind() == kindClaim {
		// There, what the policy does not render is another controller's business.
		return false
	}
	c.owner = intruder
	c.writeTo(o)
	_, err := p.api.update(p.Context(), tenantUser, o)
	return err == nil
}

func (p *player) rotate(password string) {
	source := kubetest.Plain(kindSecret, cloneSource)
	contents{from: fromPolicy, password: password}.writeTo(source)
	p.cluster.Apply(source)
}

func (p *player) reported() reported {
	all := reported{map[objectName]api.Reason{}, map[objectName]bool{}, map[objectName]bool{}}
	if !p.withUs {
		return all
	}
	sweep := p.server.sweeper.Report()
	for _, f := range sweep.Drifted {
		all.drifted[nameIn(f.Downstream)] = f.Reason
	}
	for _, f := range sweep.Missing {
		all.missing[nameIn(f.Downstream)] = true
	}
	for name := range p.model.renderedAgain.Range {
		all.renderedAgain[name.(objectName)] = true
	}
	p.model.renderedAgain.Clear()
	return all
}

func nameIn(ref api.ObjectRef) objectName {
	return objectName{ref.Kind, ref.Namespace + "/" + ref.Name}
}

func (p *player) snapshot() snapshot {
	all := snapshot{objects: map[objectName]objectState{}, reported: p.reported()}
	for _, kind := range []string{kindConfigMap, kindSecret, kindBinding, kindClaim} {
		for _, key := range p.cluster.Keys(modelResources[kind].Resource) {
			if name := (objectName{kind, key}); key != cloneSource && key != switchKey {
				o := name.in(p.cluster)
				all.objects[name] = objectState{o.GetUID(), o.GetLabels()[triggerLabel+"namespace"] + "/" + o.GetLabels()[triggerLabel+"name"], contentsOf(o)}
			}
		}
	}
	for _, key := range p.cluster.Keys("cleanups") {
		stored := p.cluster.Get("cleanups", key)
		c, known := p.converted[stored.GetResourceVersion()]
		if !known {
			p.api.check(runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &c))
			p.converted[c.ResourceVersion] = c
		}
		if !known && c.Spec.Reason == api.DownstreamDrifted {
			p.api.seen.add("a record of drift was " + string(c.Status.Phase) + " " + string(c.Status.Reason))
		}
		all.cleanups = append(all.cleanups, c)
	}
	return all
}
