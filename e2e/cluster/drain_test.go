package cluster

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const slowPolicy = `
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: slow}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]}
  generate: [{expression: "generator.Apply(object.metadata.name, [{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': 'slow'})}])"}]
`

const slowWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: slow}
webhooks:
- name: slow.example.com
  clientConfig: {url: %q, caBundle: %s}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  objectSelector: {matchLabels: {generate.kyverno.io/policy-name: slow}}
  failurePolicy: Ignore
  sideEffects: None
  admissionReviewVersions: [v1]
`

// doomedRequest fails whenever it is tried, since its trigger does not exist.
const doomedRequest = `
apiVersion: kyverno.io/v2
kind: UpdateRequest
metadata: {name: %s, namespace: kyverno}
spec:
  {requestType: cel-generate, policy: slow, rule: "", deleteDownstream: false, resource: {}, context: {},
   ruleContext: [{rule: "", deleteDownstream: false, trigger: {apiVersion: v1, kind: Namespace, name: absent}}]}
`

func TestProtectedSetup(t *testing.T) {
	ctx := t.Context()
	c, err := Start(ctx, ProtectedSetup.Options)
	check(t, err)
	t.Cleanup(c.Stop)

	t.Run("the Deployments say what runs", func(t *testing.T) {
		for name, process := range c.kyverno {
			deployment, err := c.Kube.AppsV1().Deployments(KyvernoNamespace).Get(ctx, name, metav1.GetOptions{})
			check(t, err)
			var described, running Cluster
			check(t, described.learn(deployment))
			deployment.Spec.Template.Spec.Containers[0].Args = process.args
			check(t, running.learn(deployment))
			if slices.ContainsFunc([]*Cluster{&described, &running}, func(found *Cluster) bool {
				return found.Kyverno != Versions[0] || found.Workers != 10 || found.Exceptions
			}) {
				t.Errorf("%s is described as %s with %d workers and exceptions %t, and runs with %v",
					name, described.Kyverno, described.Workers, described.Exceptions, process.args)
			}
		}
	})

	t.Run("Drain waits for a busy worker, and for nothing hopeless", func(t *testing.T) {
		var busy atomic.Bool
		brake := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			busy.Store(true)
			time.Sleep(3 * time.Second)
		}))
		defer brake.Close()
		ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: brake.Certificate().Raw})
		check(t, c.Apply(ctx, fmt.Sprintf(slowWebhook, brake.URL, base64.StdEncoding.EncodeToString(ca))+"---"+slowPolicy))
		check(t, c.WaitPolicy(ctx, "", "slow"))
		check(t, c.Apply(ctx, fmt.Sprintf(doomedRequest+"---"+doomedRequest, "unmarked", "failing")))
		check(t, c.Apply(ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: slow}}"))
		check(t, waitFor(ctx, "Kyverno to generate", func(context.Context) error {
			if !busy.Load() {
				return errors.New("it has not begun")
			}
			return nil
		}))
		_, err := c.Dynamic.Resource(UpdateRequests).Namespace(KyvernoNamespace).Patch(ctx, "failing",
			types.MergePatchType, []byte(`{"status":{"state":"Pending"}}`), metav1.PatchOptions{}, "status")
		check(t, err)

		check(t, c.Drain(ctx))
		if _, err := c.Kube.CoreV1().ConfigMaps("slow").Get(ctx, "slow", metav1.GetOptions{}); err != nil {
			t.Errorf("Drain returned too early: %v", err)
		}
		for request := range c.abandoned.Range {
			t.Errorf("Drain waited in vain for %v", request)
		}
	})
}
