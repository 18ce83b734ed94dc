package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// rig is one test's namespace, in which ServiceAccounts opt in to every policy
// with one label. Kyverno alone orphans a downstream when that label is removed.
type rig struct {
	*scene.Scene
	namespace scene.Ref
	outputs   []output
	replicas  []*replica
	// held are the triggers whose orphans must stay, and be reported.
	held map[string]bool
	// kyvernoLoses is set where Kyverno itself deletes wanted objects, which come back with other UIDs.
	kyvernoLoses bool
	uninstalled  bool

	mu sync.Mutex
	// steady are the downstreams, by name, of the triggers that have matched all along.
	steady map[string]types.UID
}

// output is a policy and the kind that it generates, named policy-trigger.
type output struct{ policy, apiVersion, kind string }

func newRig(t *testing.T, c *cluster.Cluster, id string) *rig {
	r := &rig{Scene: scene.New(t, c, id), held: map[string]bool{}, steady: map[string]types.UID{}}
	r.Patience = 3 * time.Minute
	r.namespace = r.Namespace("ns")
	t.Cleanup(func() {
		// The next test starts with no history, and need not wait for the Lease, or
		// for Kyverno to give up on requests whose policy is gone. Nor does it
		// inherit triggers, on all of which Kyverno would evaluate each new policy.
		ctx := context.Background()
		r.Must(c.Client.DeleteAllOf(ctx, &corev1.ServiceAccount{}, client.InNamespace(r.namespace.Name)))
		r.Must(client.IgnoreNotFound(r.requests().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})))
		r.Must(c.Client.DeleteAllOf(ctx, &api.Cleanup{}, client.InNamespace(cluster.Namespace)))
		r.Must(client.IgnoreNotFound(c.Kube.CoordinationV1().Leases(cluster.Namespace).Delete(ctx, "gpol-reaper", metav1.DeleteOptions{})))
	})
	return r
}

// configMaps returns a policy that generates a ConfigMap for each trigger that opts in.
func (r *rig) configMaps(name string) scene.Policy {
	r.outputs = append(r.outputs, output{name, "v1", "ConfigMap"})
	return scene.Policy{
		Name: name, Resource: "serviceaccounts", Conditions: []string{r.OptInByKey()},
		// Elsewhere the condition would fail, and Kyverno retries every failure.
		Constraints: "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + r.namespace.Name + "}}",
	}
}

// tenantConfigMaps is the namespaced form, whose downstreams Kyverno puts back unless the gate refuses.
func (r *rig) tenantConfigMaps(name string) scene.Policy {
	p := r.configMaps(name)
	p.Namespace, p.Constraints = r.namespace.Name, ""
	return p
}

// tenantRoleBindings generates a kind that an update creates if it is missing.
func (r *rig) tenantRoleBindings(name string) scene.Policy {
	const rbac = "rbac.authorization.k8s.io"
	r.outputs = append(r.outputs, output{name, rbac + "/v1", "RoleBinding"})
	binding := scene.Object(rbac+"/v1", "RoleBinding", "'"+name+"-' + object.metadata.name",
		"'roleRef': dyn({'apiGroup': '"+rbac+"', 'kind': 'ClusterRole', 'name': 'view'})")
	return scene.Policy{
		Name: name, Namespace: r.namespace.Name, Resource: "serviceaccounts", Conditions: []string{r.OptInByKey()},
		Generate: "generator.Apply([" + binding + "])",
	}
}

func (r *rig) downstreamsOf(trigger scene.Ref) []scene.Ref {
	var refs []scene.Ref
	for _, o := range r.outputs {
		refs = append(refs, scene.Ref{APIVersion: o.apiVersion, Kind: o.kind, Namespace: r.namespace.Name, Name: o.policy + "-" + trigger.Name})
	}
	return refs
}

// triggers creates n that opt in, and a bystander that no test changes. It
// returns the n when Kyverno has generated everything.
func (r *rig) triggers(n int) []scene.Ref {
	r.Helper()
	all := []scene.Ref{r.Account(r.namespace, "bystander", r.On())}
	for i := range n {
		all = append(all, r.Account(r.namespace, fmt.Sprintf("t%03d", i), r.On()))
		if i%50 == 49 {
			r.Must(r.Drain(r.Context())) // Kyverno chokes on a long queue.
		}
	}
	r.Eventually(func() string {
		if got, want := len(r.downstreams()), len(all)*len(r.outputs); got != want {
			return fmt.Sprintf("Kyverno generated %d of %d downstreams", got, want)
		}
		return ""
	})
	r.Must(r.Drain(r.Context()))
	existing := r.downstreams()
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, o := range existing {
		r.steady[name] = o.UID
	}
	return all[1:]
}

// release lets a trigger's downstreams be deleted.
func (r *rig) release(trigger scene.Ref) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, ref := range r.downstreamsOf(trigger) {
		delete(r.steady, ref.Name)
	}
}

// approve lets one held object go.
func (r *rig) approve(held api.Cleanup, uid types.UID) {
	r.Helper()
	approved := held.DeepCopy()
	approved.Spec.Approved = append(approved.Spec.Approved, uid)
	r.Must(r.Client.Patch(r.Context(), approved, client.MergeFrom(&held)))
}

// optOut removes the label. Like every write of a test, it must not be refused.
func (r *rig) optOut(triggers ...scene.Ref) {
	r.Helper()
	for _, trigger := range triggers {
		r.release(trigger)
		r.Label(trigger, r.Off())
	}
}

// seed is $FAULTS_SEED, or else random.
func (r *rig) seed() uint64 {
	seed := rand.Uint64()
	if text := os.Getenv("FAULTS_SEED"); text != "" {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		r.Must(err)
	}
	r.Logf("FAULTS_SEED=%d", seed)
	return seed
}

// until waits for a condition.
func (r *rig) until(what string, done func() bool) {
	r.Helper()
	r.Eventually(func() string {
		if done() {
			return ""
		}
		return "waited in vain until " + what
	})
}
