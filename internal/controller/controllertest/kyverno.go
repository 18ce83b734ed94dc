package controllertest

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus/testutil"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/gate"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// Result is how the gate counted a review in its metric.
type Result string

// The results.
const (
	Allowed      Result = "allowed"
	Refused      Result = "refused"
	FailedOpen   Result = "failed-open"
	FailedClosed Result = "failed-closed"
	// NotCounted is a review that is none of the gate's business.
	NotCounted Result = ""
)

// Review is what the API server sends when Kyverno creates or deletes an object.
func Review(t *testing.T, operation admissionv1.Operation, o *kubetest.Object) *admissionv1.AdmissionRequest {
	raw, err := json.Marshal(o.Object)
	if err != nil {
		t.Error(err)
	}
	request := &admissionv1.AdmissionRequest{
		Operation: operation, Kind: metav1.GroupVersionKind(o.GroupVersionKind()),
		UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:kyverno:background"},
	}
	if operation == admissionv1.Delete {
		request.OldObject = runtime.RawExtension{Raw: raw}
	} else {
		request.Object = runtime.RawExtension{Raw: raw}
	}
	return request
}

// WantResult sends a review, and checks both the gate's answer and how it was counted.
func WantResult(t *testing.T, g *gate.Gate, request *admissionv1.AdmissionRequest, want Result) {
	t.Helper()
	count := func(result Result) float64 {
		return testutil.ToFloat64(g.Metrics.GateReviews.WithLabelValues(string(request.Operation), string(result)))
	}
	before := map[Result]float64{}
	for _, result := range []Result{Allowed, Refused, FailedOpen, FailedClosed} {
		before[result] = count(result)
	}
	refusal := g.Review(t.Context(), request)
	var got Result
	for result := range before {
		got += Result(strings.Repeat(string(result), int(count(result)-before[result])))
	}
	if got != want || (refusal != "") != (want == Refused || want == FailedClosed) {
		t.Fatalf("a %s counts as %q and gets the refusal %q, want %q", request.Operation, got, refusal, want)
	}
}

// WantResult is that function for a request of Kyverno's.
func (r *Rig) WantResult(operation admissionv1.Operation, o *kubetest.Object, want Result) {
	r.Helper()
	WantResult(r.T, r.Gate, Review(r.T, operation, o), want)
}

// HourlyPass is the operation of an UpdateRequest that no admission request has caused.
const HourlyPass admissionv1.Operation = ""

// Request writes an UpdateRequest of Kyverno's own under the policy "p", which may delete. trigger is as it was before the operation.
func Request(cluster *kubetest.Server, operation admissionv1.Operation, trigger *kubetest.Object) (end func()) {
	name, admission := "ur-"+rand.String(8), "{}"
	if operation != HourlyPass {
		admission = "{operation: " + string(operation) + ", userInfo: {username: ada}, oldObject: {metadata: {resourceVersion: '" + trigger.GetResourceVersion() + "'}}}"
	}
	cluster.Apply(kubetest.Parse(`{kind: UpdateRequest, metadata: {name: %s, namespace: kyverno}, spec: {requestType: cel-generate, policy: p,
  ruleContext: [{synchronize: true, trigger: {uid: %s}}], context: {admissionRequestInfo: {admissionRequest: %s}}}}`, name, trigger.GetUID(), admission))
	synctest.Wait()
	return func() { cluster.End("kyverno/"+name, "Completed") }
}

// RefusedDeletion has Kyverno try to delete an object for such a request, which the gate must refuse.
func (r *Rig) RefusedDeletion(operation admissionv1.Operation, trigger, o *kubetest.Object) {
	r.Helper()
	defer Request(r.Cluster, operation, trigger)()
	r.WantResult(admissionv1.Delete, o, Refused)
	synctest.Wait()
}

// Update changes the labels of a trigger as Cluster.Label does, and returns it as it was before.
func (r *Rig) Update(trigger string, labels ...string) (before *kubetest.Object) {
	before = r.Cluster.Get(Accounts, "a/"+trigger)
	r.Cluster.Label(Accounts, "a/"+trigger, labels...)
	synctest.Wait()
	return before
}

// Shared starts a policy under which the triggers "first" and "second" both want one ConfigMap, whose labels name the first.
func (r *Rig) Shared(policy kubetest.Policy) *kubetest.Object {
	policy.Name, policy.Names = "p", "'p-first'"
	o := r.Generated("ConfigMap", "first", "p=on")
	r.Trigger("second", "p=on")
	r.Start(policy)
	return o
}
