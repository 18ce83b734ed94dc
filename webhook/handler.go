// Package webhook is the admission server. It notices when an UPDATE makes a trigger
// stop matching, and there it only nominates: it always allows, never patches and
// makes no API call. It also serves the gate, which may refuse Kyverno.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"mime"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/go-chi/chi/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

const (
	// maxBody is above what the API server can send: two objects of 3 MiB, and JSON's escapes.
	maxBody = 16 << 20
	// smallBody is nearly every review. Larger ones take turns, so that a flood cannot fill the memory.
	smallBody      = 256 << 10
	largeAtOnce    = 2
	reviewDeadline = 1500 * time.Millisecond
)

// Nomination is an update that, if it lands, ends a trigger's match. Anyone who
// reaches the port can cause one, so it is a hint and never a proof.
type Nomination struct {
	Policy *cel.Policy
	// Old is the trigger before the update. Do not keep it: it may be large.
	Old *unstructured.Unstructured
	// Verdict is about the new object.
	Verdict cel.Verdict
	User    string
}

// Options connect a handler to its caches. None of the functions but Gate may block.
type Options struct {
	// Policies returns those that may trigger on a resource.
	Policies func(schema.GroupResource) []*cel.Policy
	// Namespace returns nil for one that is not known.
	Namespace func(name string) *corev1.Namespace
	// Nominate is not called for a dry run, or for a policy that is not synchronized.
	Nominate func(Nomination)
	// Stays, if set, says why a lost match under a synchronized policy will lead to no cleanup, or returns "".
	Stays func(Nomination) (why string)
	// Gate, if set, is served on /gate, and may block. It returns why a request is refused, or "".
	Gate func(context.Context, *admissionv1.AdmissionRequest) (refusal string)
	// Author, if set, is served on /authors. It gets the updates of which only the user is of interest, and returns warnings.
	Author func(*admissionv1.AdmissionRequest) (warnings []string)
	// Observe, if set, gets the time that each review of an update took.
	Observe func(time.Duration)
	Log     *slog.Logger
}

type handler struct {
	Options
	large chan struct{}
}

// NewHandler serves admission/v1 on /validate and /mutate.
func NewHandler(options Options) http.Handler {
	options.Log = cmp.Or(options.Log, slog.Default())
	h := &handler{options, make(chan struct{}, largeAtOnce)}
	router := chi.NewRouter()
	updates := func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		if h.serve(w, r, h.update) && h.Observe != nil {
			h.Observe(time.Since(started))
		}
	}
	router.Post(validatePath, updates)
	router.Post(mutatePath, updates)
	if h.Gate != nil {
		router.Post(gateEntryPath, func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, h.gate) })
	}
	if h.Author != nil {
		router.Post(authorsPath, func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, h.author) })
	}
	return router
}

// reviewer fills in a response that starts as "allowed". An error is bad input.
type reviewer func(context.Context, *admissionv1.AdmissionRequest, *admissionv1.AdmissionResponse) error

func (h *handler) update(ctx context.Context, request *admissionv1.AdmissionRequest, response *admissionv1.AdmissionResponse) (err error) {
	response.Warnings, err = h.review(ctx, request)
	return err
}

func (h *handler) author(_ context.Context, request *admissionv1.AdmissionRequest, response *admissionv1.AdmissionResponse) error {
	response.Warnings = h.Author(request)
	return nil
}

func (h *handler) gate(ctx context.Context, request *admissionv1.AdmissionRequest, response *admissionv1.AdmissionResponse) error {
	if refusal := h.Gate(ctx, request); refusal != "" {
		response.Allowed, response.Result = false, &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: refusal}
	}
	return nil
}

func (h *handler) answer(ctx context.Context, request *admissionv1.AdmissionRequest, review reviewer) (response *admissionv1.AdmissionResponse, _ error) {
	defer func() {
		if recover() != nil {
			// The value is left out: it could quote the object.
			h.Log.Error("a review panicked, and was allowed", "stack", string(debug.Stack()))
		}
	}()
	response = &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	return response, review(ctx, request, response)
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request, reviewer reviewer) (answered bool) {
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
		http.Error(w, "the Content-Type must be application/json", http.StatusUnsupportedMediaType)
		return false
	}
	if r.ContentLength > maxBody {
		refuse(w, &http.MaxBytesError{})
		return false
	}
	if r.ContentLength > smallBody || r.ContentLength < 0 {
		select {
		case h.large <- struct{}{}:
			defer func() { <-h.large }()
		case <-time.After(reviewDeadline):
			http.Error(w, "too many large reviews at once", http.StatusServiceUnavailable)
			return false
		}
	}
	review, err := read(w, r)
	if err != nil {
		refuse(w, err)
		return false
	}
	if review.Response, err = h.answer(r.Context(), review.Request, reviewer); err != nil {
		refuse(w, err)
		return false
	}
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // The caller has hung up.
	return true
}

func read(w http.ResponseWriter, r *http.Request) (*admissionv1.AdmissionReview, error) {
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		return nil, fmt.Errorf("the body could not be read: %w", err)
	}
	review := &admissionv1.AdmissionReview{}
	switch err := json.Unmarshal(body.Bytes(), review); {
	case err != nil:
		return nil, fmt.Errorf("the body is not an AdmissionReview in JSON: %w", err)
	case review.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"):
		return nil, fmt.Errorf("expected apiVersion admission.k8s.io/v1 and kind AdmissionReview, got %.60q and %.60q", review.APIVersion, review.Kind)
	case review.Request == nil:
		return nil, errors.New("the AdmissionReview has no request")
	case review.Request.UID == "":
		return nil, errors.New("request.uid is empty")
	}
	return review, nil
}

func refuse(w http.ResponseWriter, err error) {
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		http.Error(w, fmt.Sprintf("the body is larger than the limit of %d MiB", maxBody>>20), http.StatusRequestEntityTooLarge)
		return
	}
	http.Error(w, err.Error(), http.StatusBadRequest)
}
