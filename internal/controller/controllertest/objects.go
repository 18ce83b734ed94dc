package controllertest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// Accounts is the resource of the triggers.
const Accounts = "serviceaccounts"

// Trigger makes the ServiceAccount a/<name>.
func (r *Rig) Trigger(name string, labels ...string) *kubetest.Object {
	return r.Cluster.Apply(kubetest.Plain("ServiceAccount", "a/"+name, labels...))
}

// Downstream returns what the policy "p" generates for a trigger by default, as a kind of the core group.
func Downstream(kind string, trigger *kubetest.Object) *kubetest.Object {
	o := kubetest.Downstream(trigger.GetNamespace()+"/p-"+trigger.GetName(), "p", trigger)
	o.SetKind(kind)
	return o
}

// Generated makes a trigger, and returns its downstream.
func (r *Rig) Generated(kind, trigger string, labels ...string) *kubetest.Object {
	return r.Cluster.Apply(Downstream(kind, r.Trigger(trigger, labels...)))
}

// Locate returns the resource and the key under which the cluster has an object.
func Locate(o *kubetest.Object) (resource, key string) {
	return strings.ToLower(o.GetKind()) + "s", strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
}

// WantExists fails the test unless the object, with its UID, exists or does not.
func (r *Rig) WantExists(o *kubetest.Object, want bool) {
	r.Helper()
	if now := r.Cluster.Get(Locate(o)); (now != nil && now.GetUID() == o.GetUID()) != want {
		r.Fatalf("%s exists: %t, want %t; the records are %q", o.GetName(), !want, want, r.summaries())
	}
}

// WantRecords takes each record as "<spec.reason> <phase> <status.reason>".
func (r *Rig) WantRecords(want ...string) {
	r.Helper()
	if got := r.summaries(); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Fatalf("the records are %q, want %q", got, want)
	}
}

func (r *Rig) summaries() (all []string) {
	for _, c := range r.Records.All() {
		all = append(all, strings.TrimSpace(fmt.Sprint(c.Spec.Reason, " ", c.Status.Phase, " ", c.Status.Reason)))
	}
	slices.Sort(all)
	return all
}
