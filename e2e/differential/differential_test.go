// Package differential_test checks that our reading of a policy is Kyverno's: for
// each policy and a trigger that matches it, we want exactly what Kyverno generates.
package differential_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/engine"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type bench struct {
	*testing.T
	*cluster.Cluster
	engine *engine.Engine
	// tally lists the files by corpus and result.
	tally map[string][]string
}

func (b *bench) count(s *sample, result, why string) {
	b.tally[s.corpus+": "+result] = append(b.tally[s.corpus+": "+result], strings.TrimSpace(s.file+" "+why))
}

// TestWeWantWhatKyvernoGenerates installs each policy under a new name, without generateExisting, and with one more condition or
// selector that ties it to its own trigger. It creates what the policy clones, and takes that trigger through admission. Our wanted
// set must equal what Kyverno labelled, and not be empty. The only other result that passes is unknown, because of the original
// request, the outside, or a trigger that cannot be read back. Kyverno is not given the policies that call out. Last, a sweep must
// see every downstream, and find nothing orphaned, missing, unadopted or left over.
func TestWeWantWhatKyvernoGenerates(t *testing.T) {
	all := samples(t)
	c, err := cluster.Start(t.Context(), cluster.Options{Kyverno: "v1.19.1"})
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs(15))
		}
		c.Stop()
	})
	e, err := engine.New(c.Config, engine.Options{Managers: downstream.Managers()})
	must(t, err)
	b := &bench{t, c, e, map[string][]string{}}
	all = slices.DeleteFunc(all, func(s *sample) bool {
		kind := s.missingKind(e.Catalog)
		if kind != "" {
			b.count(s, "left out", "needs "+kind)
		}
		return kind != ""
	})

	started := time.Now()
	b.install(all)
	t.Logf("installed %d policies in %s", len(all), time.Since(started).Round(time.Second))
	// Policies list the Secrets of "default", so a trigger there must come before theirs.
	for _, early := range []bool{true, false} {
		for _, s := range all {
			if early == (s.trigger.GetNamespace() == "default") {
				b.pull(s)
			}
		}
	}
	b.awaitKyverno()
	generated := b.generated()
	for _, s := range all {
		b.compare(s, generated[s.id])
	}
	b.sweep(all, generated)
	b.contents(all)

	for _, result := range slices.Sorted(maps.Keys(b.tally)) {
		files := ""
		if !strings.HasSuffix(result, "equal") {
			files = "\n" + strings.Join(b.tally[result], "\n")
		}
		t.Logf("%s: %d%s", result, len(b.tally[result]), files)
	}
}

func (b *bench) install(all []*sample) {
	must(b.T, b.Apply(b.Context(), common))
	given := slices.DeleteFunc(slices.Clone(all), (*sample).callsOut)
	for _, s := range given {
		if s.policy.Namespace != "" {
			must(b.T, b.Client.Create(b.Context(), build(b.T, "v1", "Namespace", "", s.policy.Namespace, "")))
		}
		must(b.T, b.Client.Create(b.Context(), s.object))
	}
	var waiting errgroup.Group
	waiting.SetLimit(4)
	for _, s := range slices.Backward(given) {
		waiting.Go(func() error { return b.WaitPolicy(b.Context(), s.policy.Namespace, s.id) })
	}
	must(b.T, waiting.Wait())
	// Only now, because Kyverno evaluates every existing object of the kind for each new synchronized policy.
	for _, s := range all {
		for _, object := range s.stage(b.T, b.engine.Catalog) {
			must(b.T, client.IgnoreAlreadyExists(b.Client.Create(b.Context(), object)))
		}
	}
}

// pull takes the trigger through admission with an operation that the policy lists, and reads it our way.
func (b *bench) pull(s *sample) {
	ctx := b.Context()
	must(b.T, b.Apply(ctx, jsonOf(b.T, s.trigger)))
	must(b.T, b.Client.Get(ctx, client.ObjectKeyFromObject(s.trigger), s.trigger))
	if s.only(admissionregistrationv1.Update) {
		s.trigger.SetAnnotations(map[string]string{"touched": "yes"})
		must(b.T, b.Client.Update(ctx, s.trigger))
	}
	trigger := cel.Trigger{Object: s.trigger, Resource: s.kind.Preferred()}
	if s.kind.Namespaced {
		var err error
		trigger.Namespace, err = b.Kube.CoreV1().Namespaces().Get(ctx, s.trigger.GetNamespace(), metav1.GetOptions{})
		must(b.T, err)
	}
	lookups := b.engine.Reader.Lookups(b.engine.Catalog)
	s.verdict, s.wanted = s.policy.Match(ctx, trigger, lookups), s.policy.Wanted(ctx, trigger, lookups)
	s.rendered, _ = s.policy.Render(ctx, trigger, lookups)
	if s.only(admissionregistrationv1.Delete) {
		must(b.T, b.Client.Delete(ctx, s.trigger.DeepCopy()))
	}
}

// awaitKyverno returns when Kyverno has had no work for a while: it writes its requests after it has answered admission.
func (b *bench) awaitKyverno() {
	requests := b.Dynamic.Resource(cluster.UpdateRequests)
	busy := time.Now()
	scene.New(b.T, b.Cluster, "").Eventually(func() string {
		open, err := requests.List(b.Context(), metav1.ListOptions{Limit: 1})
		must(b.T, err)
		if len(open.Items) > 0 {
			busy = time.Now()
			return fmt.Sprintf("Kyverno is still at work: %v", open.Items[0].Object["status"])
		}
		if time.Since(busy) < 2*time.Second {
			return "Kyverno has only just finished"
		}
		return ""
	})
}

// generated reads Kyverno's labels straight from the API server, not through our inventory.
func (b *bench) generated() map[string][]string {
	byPolicy := map[string][]string{}
	for _, kind := range b.engine.Catalog.Watchable() {
		list, err := b.engine.Reader.Metadata.Resource(kind.Preferred()).List(b.Context(), metav1.ListOptions{LabelSelector: downstream.PolicyLabel})
		must(b.T, err)
		for _, m := range list.Items {
			if kind.Kind != "UpdateRequest" {
				policy := m.Labels[downstream.PolicyLabel]
				byPolicy[policy] = append(byPolicy[policy], spell(cel.Key{GroupKind: kind.GroupKind, Namespace: m.Namespace, Name: m.Name}))
			}
		}
	}
	return byPolicy
}

func spell(key cel.Key) string {
	return fmt.Sprintf("%s %s/%s", key.GroupKind, key.Namespace, key.Name)
}

func (b *bench) compare(s *sample, generated []string) {
	var wanted []string
	for _, key := range s.wanted.Keys {
		wanted = append(wanted, spell(key))
	}
	slices.Sort(wanted)
	slices.Sort(generated)
	cause, detail := s.wanted.Incomplete, s.wanted.Detail
	if s.verdict.Result != cel.Match {
		cause, detail = s.verdict.Cause, s.verdict.String()
	}
	switch {
	case cause == cel.Unrepeatable || cause == cel.Unreadable:
		b.count(s, "unknown", "("+detail+")")
	case cause != "" || s.verdict.Result != cel.Match:
		b.Errorf("%s (%s): %s; Kyverno generated %v", s.file, s.id, detail, generated)
	case s.callsOut() && len(wanted) > 0:
		b.count(s, "not compared", fmt.Sprintf("calls out for its data, so Kyverno was not given it; we want %v", wanted))
	case !slices.Equal(wanted, generated):
		b.Errorf("%s (%s): -Kyverno +ours:\n%s", s.file, s.id, cmp.Diff(generated, wanted))
	case len(generated) == 0:
		b.Errorf("%s (%s): neither side generates anything, which proves nothing", s.file, s.id)
	default:
		b.count(s, "equal", "")
	}
}
