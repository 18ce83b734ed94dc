package faults

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const guardName = "guard.example.com"

// webhook registers someone else's validating webhook.
func (r *rig) webhook(operation, resource string, allows func(*admissionv1.AdmissionRequest) bool) {
	r.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{
			TypeMeta: reviewType, Response: &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: allows(review.Request)},
		})
	}))
	r.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	r.Manifest(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
  - name: %s
    clientConfig: {url: %q, caBundle: %s}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [%s], resources: [%s]}]
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
`, guardName, server.URL, base64.StdEncoding.EncodeToString(ca), operation, resource))
}

// slowly labels a trigger, and keeps the update from being stored until a condition holds.
// Kyverno hears of it at once. A test can do this one time.
func (r *rig) slowly(trigger scene.Ref, change, what string, done func() bool) {
	r.Helper()
	var reached atomic.Bool
	waiting, store := context.WithCancel(r.Context())
	defer store()
	r.webhook("UPDATE", "serviceaccounts", func(request *admissionv1.AdmissionRequest) bool {
		if reached.Store(true); !*request.DryRun {
			<-waiting.Done()
		}
		return true
	})
	r.until("the slow webhook is called", func() bool {
		r.Must(r.Edit(trigger, "labels", []string{change}, client.DryRunAll))
		return reached.Load()
	})
	stored := make(chan error, 1)
	go func() { stored <- r.Edit(trigger, "labels", []string{change}) }()
	r.until(what, done)
	store()
	r.Must(<-stored)
}
