package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

const (
	otherPolicies  = 1000
	handlerReviews = 50_000
)

// Measured: The handler alone, in process, with 1,000 policies on 1,000 other kinds. 50,000 reviews.
// Baseline: The handler with no policy, alternating review by review.
// Checked: Every answer is 200.
func measureHandler(ctx context.Context, s scale) ([]row, error) {
	var others []policies.Policy
	for i := range otherPolicies {
		p := workloadPolicy(i)
		p.Group, p.Resource = "example.com", fmt.Sprintf("kind%ds", i)
		objects, err := cluster.Objects(p.YAML())
		if err != nil {
			return nil, err
		}
		compiled := cel.Compile(objects[0])
		if compiled.Err != nil {
			return nil, compiled.Err
		}
		others = append(others, policies.Policy{Policy: compiled})
	}
	body, err := namespaceReview()
	if err != nil {
		return nil, err
	}

	handlers := [2]http.Handler{handlerFor(nil), handlerFor(others)}
	var samples [2][]time.Duration
	for range s.of(handlerReviews) {
		for side, handler := range handlers {
			request, response := httptest.NewRequestWithContext(ctx, http.MethodPost, "/validate", bytes.NewReader(body)), httptest.NewRecorder()
			request.Header.Set("Content-Type", "application/json")
			started := time.Now()
			handler.ServeHTTP(response, request)
			samples[side] = append(samples[side], time.Since(started))
			if response.Code != http.StatusOK {
				return nil, fmt.Errorf("the handler answered %d: %s", response.Code, response.Body)
			}
		}
	}
	what := fmt.Sprintf("The handler with %d policies on other kinds, against none: p50", otherPolicies)
	return []row{ratioRow(what, percentile(samples[0], 50), percentile(samples[1], 50), 1.1)}, nil
}

func handlerFor(all []policies.Policy) http.Handler {
	return webhook.NewHandler(webhook.Options{
		Policies:  policies.NewSet(all).For,
		Namespace: func(string) *corev1.Namespace { return nil },
		Nominate:  func(webhook.Nomination) {},
	})
}

func namespaceReview() ([]byte, error) {
	before, after := workloadTrigger(0), workloadTrigger(0)
	after.Labels[stageLabel] = "next"
	return json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "bench", Operation: admissionv1.Update, Name: after.Name,
			Resource:  metav1.GroupVersionResource{Version: "v1", Resource: "namespaces"},
			OldObject: runtime.RawExtension{Object: before}, Object: runtime.RawExtension{Object: after},
		},
	})
}
