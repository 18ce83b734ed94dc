package faults

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const (
	droppedReviews = "gpol_reaper_reviews_dropped_total"
	senders        = 4
)

var (
	reviewType = metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}
	// A forger does not check whom it talks to.
	forger = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, MaxIdleConnsPerHost: senders}}
)

// webhookUnreachable leaves the watch, and then the sweep, to find out alone. Without the gate,
// Kyverno puts the object back, and gpol-reaper must say so instead of looping.
func webhookUnreachable(r *rig) {
	r.Policy(r.tenantConfigMaps(r.ID))
	triggers, p := r.triggers(3), r.start()
	watched, turnedFalse, lostKey := triggers[0], triggers[1], triggers[2]
	r.Must(r.RefuseWebhook(true))
	defer func() { r.Must(r.RefuseWebhook(false)) }()
	r.optOut(watched)
	if c := r.Record(watched, api.Failed, api.GateUnreachable); !strings.Contains(c.Status.Message, "cannot reach the gate") {
		r.Errorf("the message does not name the cause: %s", c.Status.Message)
	}
	p.sweepTwice()
	// Three, and at most one more if this machine is slow enough for the first pause to pass.
	if deletes := p.count(func(request proxy.Request) bool { return request.Is("delete", "configmaps") }); deletes > 4 {
		r.Errorf("it deleted %d times what keeps coming back", deletes)
	}
	if reviews := p.metric("gpol_reaper_admission_duration_seconds_count"); reviews > 0 {
		r.Errorf("%v reviews arrived", reviews)
	}
	r.Must(r.RefuseWebhook(false))
	if c := r.Record(watched, api.Done, ""); c.Spec.Evidence != api.Witnessed || c.Spec.ChangedBy != "admin" {
		r.Errorf("want a change that the watch saw, by the user in Kyverno's request, got %+v", c.Spec)
	}

	p.Kill()
	r.release(turnedFalse)
	r.Label(turnedFalse, r.ID+"=off")
	r.optOut(lostKey)
	r.held[lostKey.Name] = true
	p.restart()
	r.Record(lostKey, api.Held, api.MissingKey)
	if c := r.Record(turnedFalse, api.Done, ""); c.Spec.Evidence != api.Inferred {
		r.Errorf("want a change that only the sweep found, got %+v", c.Spec)
	}
}

// queueFull makes a real change while the queue of reviews is stuck and full.
func queueFull(r *rig) {
	r.Policy(r.configMaps(r.ID))
	triggers, p := r.triggers(20), r.start()
	accounts := r.accounts(triggers[1:])
	stuck, jam := context.WithCancel(r.Context())
	p.api.Before(func(request proxy.Request) proxy.Fault {
		if request.Is("create", "cleanups") && bytes.Contains(request.Body, []byte(`"`+api.Reviewed+`"`)) {
			jam()
			return proxy.Hang
		}
		return nil
	})
	p.flood(len(accounts), func(i int) *admissionv1.AdmissionRequest { return r.forgeOptOut(accounts[i]) })
	r.until("the queue is stuck", func() bool { return stuck.Err() != nil })
	p.flood(4500, func(i int) *admissionv1.AdmissionRequest {
		old := accounts[0]
		old.ResourceVersion = "forged-" + strconv.Itoa(i)
		return r.forgeOptOut(old)
	})
	if p.metric(droppedReviews) == 0 {
		r.Fatal("no review was dropped, so the queue is not full")
	}
	r.optOut(triggers[0])
	r.Record(triggers[0], api.Done, "")
}

// forgedReviews claims, over and over, that every trigger has opted out. None has.
func forgedReviews(r *rig) {
	const (
		reviews, padding = 4000, 16 << 10
		maxOpen          = 100
		memory, maxRatio = "go_memstats_sys_bytes", 3
	)
	r.Policy(r.configMaps(r.ID))
	triggers, p := r.triggers(maxOpen+20), r.start()
	accounts := r.accounts(triggers)
	p.sweepTwice()
	before := p.metric(memory)
	p.flood(reviews, func(i int) *admissionv1.AdmissionRequest {
		old := accounts[i/4%len(accounts)]
		old.Annotations = map[string]string{"padding": strings.Repeat("x", padding)}
		switch invented := "forged-" + strconv.Itoa(i); i % 4 {
		case 1:
			old.ResourceVersion = invented
		case 2:
			old.UID = types.UID(invented)
		case 3:
			old.Name = invented
		}
		return r.forgeOptOut(old)
	})
	r.until("every forged Cleanup is withdrawn", func() bool {
		cleanups := r.cleanups()
		open := len(slices.DeleteFunc(slices.Clone(cleanups), func(c api.Cleanup) bool { return c.Status.Phase == api.Withdrawn }))
		if open > maxOpen || len(cleanups) > len(triggers) {
			r.Fatalf("%d reviews of %d triggers made %d Cleanups, of which %d are open", reviews, len(triggers), len(cleanups), open)
		}
		return len(cleanups) > 0 && open == 0
	})
	after := p.metric(memory)
	r.Logf("memory grew %.1f times", after/before)
	if after > before*maxRatio {
		r.Errorf("memory grew from %.0f to %.0f bytes", before, after)
	}
	// A record that a forger made must not hide the real change.
	r.optOut(triggers[0])
}

func (r *rig) account(trigger scene.Ref) corev1.ServiceAccount {
	r.Helper()
	account, err := r.Kube.CoreV1().ServiceAccounts(trigger.Namespace).Get(r.Context(), trigger.Name, metav1.GetOptions{})
	r.Must(err)
	account.TypeMeta, account.ManagedFields = metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, nil
	return *account
}

func (r *rig) accounts(triggers []scene.Ref) []corev1.ServiceAccount {
	r.Helper()
	var accounts []corev1.ServiceAccount
	for _, trigger := range triggers {
		accounts = append(accounts, r.account(trigger))
	}
	return accounts
}

// forgeOptOut is a review of an update, which nobody made, that removes every label.
func (r *rig) forgeOptOut(old corev1.ServiceAccount) *admissionv1.AdmissionRequest {
	updated := old
	updated.Labels = nil
	return &admissionv1.AdmissionRequest{
		UID: "forged", Operation: admissionv1.Update, Namespace: old.Namespace, Name: old.Name,
		Kind:     metav1.GroupVersionKind{Version: "v1", Kind: "ServiceAccount"},
		Resource: metav1.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"},
		UserInfo: authenticationv1.UserInfo{Username: "forger"},
		Object:   runtime.RawExtension{Object: &updated}, OldObject: runtime.RawExtension{Object: &old},
	}
}

// review returns an error unless the replica allows the update.
func (p *replica) review(request *admissionv1.AdmissionRequest) (warnings []string, err error) {
	response, err := p.post("/validate", request)
	if err != nil {
		return nil, err
	}
	if !response.Allowed {
		return nil, fmt.Errorf("the review was not allowed: %v", response)
	}
	return response.Warnings, nil
}

func (p *replica) post(path string, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	body, err := json.Marshal(admissionv1.AdmissionReview{TypeMeta: reviewType, Request: request})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(p.rig.Context(), p.rig.Patience)
	defer cancel()
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, p.WebhookURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/json")
	response, err := forger.Do(post)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer admissionv1.AdmissionReview
	if json.NewDecoder(response.Body).Decode(&answer) != nil || answer.Response == nil {
		return nil, fmt.Errorf("the review was not answered: %s", response.Status)
	}
	return answer.Response, nil
}

// flood sends n reviews, or as many as it takes for one to fail.
func (p *replica) flood(n int, forge func(i int) *admissionv1.AdmissionRequest) {
	p.rig.Helper()
	ctx, cancel := context.WithTimeout(p.rig.Context(), p.rig.Patience)
	defer cancel()
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(senders)
	for i := 0; i < n && sending.Err() == nil; i++ {
		group.Go(func() error {
			_, err := p.review(forge(i))
			return err
		})
	}
	p.rig.Must(group.Wait())
	p.rig.Must(ctx.Err())
}
