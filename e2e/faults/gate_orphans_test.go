package faults

import (
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// createOnlyRevocation is a deletion that Kyverno alone makes, and that we would only hold.
func createOnlyRevocation(r *rig) {
	r.Policy(r.createOnly(r.ID))
	triggers, p := r.triggers(2), r.start()
	prompt, slow := triggers[0], triggers[1]
	r.Gated(r.DownstreamOf(prompt))
	r.optOut(prompt)
	r.waitGone(prompt)

	// While its update is not stored, the deletion looks wrong. Kyverno does not ask again.
	r.release(slow)
	refused := p.metric(refusedDeletions)
	r.slowly(slow, r.Off(), "the gate has refused", func() bool { return p.metric(refusedDeletions) > refused })
	if c := r.Record(slow, api.Done, api.TriggerUnmatched); !c.RefusedDeletion(c.Status.Downstreams[0].UID) {
		r.Errorf("the record does not show the refusal: %+v", c.Spec)
	}
	if c := r.Record(prompt, api.Done, ""); len(c.Spec.Gate) == 0 {
		r.Errorf("the record does not show Kyverno's deletion: %+v", c.Spec)
	}
	for _, c := range r.cleanups() {
		if slices.ContainsFunc(c.Status.Timeline, func(s api.Step) bool { return strings.HasPrefix(s.Message, string(api.Held)) }) {
			r.Errorf("it became a hold:%s", story([]api.Cleanup{c}, c.Status.Downstreams[0].Name))
		}
	}
}

// kyvernosToActOn has the deletions whose reason we cannot repeat. Their objects are Secrets, which the rig does not follow.
func kyvernosToActOn(r *rig) {
	elsewhere := r.Namespace("source")
	source := r.Create(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: elsewhere.Name, Name: "cloned"})
	secret := func(name string) scene.Ref {
		return scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: r.namespace.Name, Name: name}
	}
	policy := func(name, object string, conditions ...string) {
		r.Policy(scene.Policy{
			Name: name, Resource: "serviceaccounts", Conditions: append(conditions, r.OptIn()),
			Constraints: "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + r.namespace.Name + "}}",
			Generate:    "generator.Apply(object.metadata.namespace, [" + object + "])",
		})
	}
	policy(r.ID, "resource.Get('v1', 'secrets', '"+elsewhere.Name+"', 'cloned')")
	policy("retired", scene.Object("v1", "Secret", "'retired'"))
	policy("unrepeatable", scene.Object("v1", "Secret", "'unrepeatable'"), "request.userInfo.username != 'alice'")
	trigger := r.Account(r.namespace, "app", r.On())
	clone, retired, unrepeatable := r.Generated(secret("cloned")), r.Generated(secret("retired")), r.Generated(secret("unrepeatable"))
	p := r.start()
	r.Gated(retired)
	refused := p.metric(refusedDeletions)

	_, _, err := r.Kubectl(r.Context(), "--as=alice", "--as-group=system:masters", "-n", trigger.Namespace, "label", "serviceaccount", trigger.Name, "unrelated=yes")
	r.Must(err)
	r.replaced(unrepeatable)
	_, _, err = r.Kubectl(r.Context(), "delete", "generatingpolicy", "retired")
	r.Must(err)
	r.replaced(retired)

	// The source is back before the gate looks, and the clone, with the old data, must go all the same.
	paused, resume := context.WithCancel(r.Context())
	defer resume()
	p.api.Before(func(request proxy.Request) proxy.Fault {
		if request.Is("get", "secrets") && request.Namespace == elsewhere.Name {
			<-paused.Done()
		}
		return nil
	})
	r.Delete(source)
	r.Create(source)
	resume()
	r.replaced(clone)

	if now := p.metric(refusedDeletions); now != refused {
		r.Errorf("the gate refused %v deletions", now-refused)
	}
	r.until("each deletion is in the history", func() bool {
		cleanups := r.cleanups()
		return !slices.ContainsFunc([]scene.Ref{clone, retired, unrepeatable}, func(ref scene.Ref) bool {
			return !slices.ContainsFunc(cleanups, func(c api.Cleanup) bool { return c.DeletedByKyverno(ref.UID) })
		})
	})
	r.Delete(trigger)
}

// wrongRefusalHeals has the gate refuse an object whose trigger is matching again, with its update not yet stored.
func wrongRefusalHeals(r *rig) {
	policy := r.configMaps(r.ID)
	// The Secret stays held, and keeps the Cleanup open.
	policy.Cleanup = "confirm"
	policy.Generate = "generator.Apply(object.metadata.namespace, " + scene.ConfigMaps("'"+r.ID+"-' + object.metadata.name") +
		" + [" + scene.Object("v1", "Secret", "object.metadata.name") + "])"
	r.Policy(policy)
	trigger, p := r.triggers(1)[0], r.start()
	r.Gated(r.DownstreamOf(trigger))
	r.optOut(trigger)
	r.Record(trigger, api.Held, api.ConfirmRequired)
	r.Delete(r.DownstreamOf(trigger))
	r.until("the gate has refused to let Kyverno put it back", func() bool { return p.metric(refusedRecreations) == 1 })

	// The gate would see the update coming, in Kyverno's request, so that watch must lag.
	see := p.api.Lag("updaterequests")
	defer see()
	r.slowly(trigger, r.On(), "Kyverno has given up", func() bool {
		refused := p.metric(refusedRecreations) > 1
		requests, err := r.requests().List(r.Context(), metav1.ListOptions{})
		r.Must(err)
		return refused && len(requests.Items) == 0
	})
	see()
	r.Record(trigger, api.Done, api.Restored)
}

// delaySurvivesRestart also has the server's delay bind Kyverno, which alone would delete at once.
func delaySurvivesRestart(r *rig) {
	const delay = 10 * time.Second
	policy := r.configMaps(r.ID)
	policy.Conditions = []string{r.OptIn()}
	r.Policy(policy)
	trigger, p := r.triggers(1)[0], r.start("--delay="+delay.String())
	r.Gated(r.DownstreamOf(trigger))
	r.optOut(trigger)
	held := r.Record(trigger, api.Held, api.Delayed)
	// The gate fails open, so Kyverno must have asked before the restart.
	r.until("the gate has refused Kyverno", func() bool {
		return slices.ContainsFunc(r.cleanups(), func(c api.Cleanup) bool { return len(c.RefusedDeletions()) > 0 })
	})
	r.Must(r.Drain(r.Context()))
	p.Kill()
	p.restart()
	done := r.Record(trigger, api.Done, api.TriggerUnmatched)
	holds := slices.DeleteFunc(slices.Clone(done.Status.Timeline), func(s api.Step) bool { return !strings.HasPrefix(s.Message, string(api.Held)) })
	if done.Name != held.Name || len(holds) != 1 || done.Status.Downstreams[0].GoneAt.Sub(held.Spec.ChangedAt.Time) < delay-time.Second {
		r.Errorf("want one hold, for the whole delay:%s", story(r.cleanups(), r.DownstreamOf(trigger).Name))
	}
}
