package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// sharerLookupFails has a second policy clone the same object, and its lookup fail while the first policy's trigger leaves.
func sharerLookupFails(r *rig) {
	elsewhere := r.Namespace("source")
	r.Create(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: elsewhere.Name, Name: "shared"})
	clone := "generator.Apply(object.metadata.namespace, [resource.Get('v1', 'secrets', '" + elsewhere.Name + "', 'shared')])"
	here := "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + r.namespace.Name + "}}"
	r.Policy(scene.Policy{Resource: "serviceaccounts", Constraints: here, Conditions: []string{r.OptInByKey()}, Generate: clone, Cleanup: "auto"})
	first := r.Account(r.namespace, "first", r.On())
	shared := r.Generated(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: r.namespace.Name, Name: "shared"})
	r.Policy(scene.Policy{Name: r.ID + "-other", Resource: "serviceaccounts", Constraints: here, Conditions: []string{"object.metadata.name == 'second'"}, Generate: clone})
	second := r.Account(r.namespace, "second")
	p := r.start()
	p.sweepTwice()

	mend := p.api.Before(func(request proxy.Request) proxy.Fault {
		if request.Is("get", "secrets") && request.Namespace == elsewhere.Name {
			return proxy.Status(http.StatusInternalServerError)
		}
		return nil
	})
	p.sweepTwice()
	r.Label(first, r.Off())
	r.Expect(scene.End{Untouched: []scene.Ref{shared}})
	mend()
	r.Delete(second)
	r.Expect(scene.End{Gone: []scene.Ref{shared}})
}

// sharerLooksUp has a lookup give an object to another trigger between two sweeps, while the watch of what it reads lags. Then its own
// trigger leaves: once in a way that Kyverno misses, and once in a way that makes Kyverno delete.
func sharerLooksUp(r *rig) {
	heirs := r.Create(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: r.Namespace("source").Name, Name: "heirs"}, "heir-of-missed=off", "heir-of-noticed=off")
	own := r.configMaps(r.ID)
	r.Policy(own)
	r.Policy(scene.Policy{
		Name: r.ID + "-other", Resource: "serviceaccounts", Constraints: own.Constraints,
		Conditions: []string{
			"object.metadata.name.startsWith('heir-of-')",
			"resource.Get('v1', 'secrets', '" + heirs.Namespace + "', 'heirs').metadata.?labels[?object.metadata.name].orValue('') == 'on'",
		},
		Generate: "generator.Apply(object.metadata.namespace, " + scene.ConfigMaps("'"+r.ID+"-' + object.metadata.name.replace('heir-of-', '')") + ")",
	})
	var triggers, shared []scene.Ref
	for _, name := range []string{"missed", "noticed"} {
		r.Account(r.namespace, "heir-of-"+name)
		trigger := r.Account(r.namespace, name, r.On())
		triggers, shared = append(triggers, trigger), append(shared, r.Generated(r.DownstreamOf(trigger)))
	}
	p := r.start("--sweep-interval=1h")
	r.until("the only sweep ends", func() bool { return p.metric("gpol_reaper_last_sweep_timestamp_seconds") > 0 })
	r.Gated(shared[0])
	catchUp := p.api.Lag("secrets")
	defer catchUp()

	for i, leave := range []string{r.Off(), r.ID + "=off"} {
		r.Label(heirs, "heir-of-"+triggers[i].Name+"=on")
		r.Label(triggers[i], leave)
		r.Record(triggers[i], api.Withdrawn, api.WantedByOther)
		r.Expect(scene.End{Untouched: shared})
	}
	catchUp()
	r.Must(p.Stop())
	r.start()
	r.Label(heirs, "heir-of-missed=off", "heir-of-noticed=off")
	// Nobody saw the first trigger lose its key, so its orphan is held.
	held := r.Record(triggers[0], api.Held, api.MissingKey)
	r.Expect(scene.End{Untouched: shared[:1], Gone: shared[1:]})
	r.approve(held, held.Status.Downstreams[0].UID)
	r.Expect(scene.End{Gone: shared})
}

// mislabelled has 1.18's ten workers mix up the labels of two policies' objects.
func mislabelled(r *rig) {
	const namespaces = 60
	random := scene.Object("v1", "Secret", "'password'", "'stringData': dyn({'password': random('[a-z]{8}')})")
	r.Policy(scene.Policy{Conditions: []string{r.OptIn()}, Generate: "generator.Apply(object.metadata.name, [" + random + "])"})
	r.Policy(scene.Policy{Name: r.ID + "-other", Conditions: []string{r.OptIn()}})
	var burst errgroup.Group
	for i := range namespaces {
		burst.Go(func() error {
			return r.Client.Create(r.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(r.ID, "-", i), Labels: map[string]string{r.ID: "on"}}})
		})
	}
	r.Must(burst.Wait())
	r.Must(r.Drain(r.Context()))
	// Whether the workers collide is up to chance, so one collision is made sure of.
	spare := r.Namespace("spare")
	planted := r.Plant(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: spare.Name, Name: "password"},
		scene.Ref{APIVersion: "v1", Kind: "Namespace", Name: r.ID + "-0"}, scene.KyvernoManager, downstream.PolicyLabel+"="+r.ID+"-other")
	r.Must(r.RemoveKyverno(r.Context()))
	r.Cleanup(func() { r.Must(r.StartKyverno(context.Background())) })
	r.uninstalled = true
	r.Label(spare, r.On())

	secrets, err := r.Kube.CoreV1().Secrets("").List(r.Context(), metav1.ListOptions{FieldSelector: "metadata.name=password"})
	r.Must(err)
	wrong := slices.DeleteFunc(slices.Clone(secrets.Items), func(s corev1.Secret) bool {
		return s.Labels[downstream.PolicyLabel] == r.ID && s.Labels["generate.kyverno.io/trigger-name"] == s.Namespace
	})
	r.Logf("%d of %d Secrets have another policy's or trigger's label", len(wrong), len(secrets.Items))
	p := r.start()
	p.sweepTwice()
	var found struct{ Items []struct{ Action string } }
	r.Must(json.Unmarshal([]byte(p.get(p.DashboardURL+"/api/v1/orphans?perPage=1000&q=Secret")), &found))
	for _, f := range found.Items {
		if f.Action == "delete" || f.Action == "hold" || f.Action == "keep" {
			r.Fatalf("of %d mislabelled Secrets, one is called an orphan", len(wrong))
		}
	}
	r.Expect(scene.End{Untouched: []scene.Ref{planted}})
}
