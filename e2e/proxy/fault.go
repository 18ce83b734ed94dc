package proxy

import (
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// Fault answers in the API server's place.
type Fault func(http.ResponseWriter, *http.Request)

// Status answers with an HTTP error, and a 429 with the Retry-After that the API server adds.
func Status(code int) Fault {
	return func(w http.ResponseWriter, r *http.Request) {
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		reply(w, code, status(apierrors.NewGenericServerResponse(code, r.Method, schema.GroupResource{}, "", "injected by the proxy", 0, false)))
	}
}

// Expired answers a watch as the API server does when it no longer has that resourceVersion.
func Expired(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, metav1.WatchEvent{
		Type: string(watch.Error), Object: runtime.RawExtension{Object: status(apierrors.NewResourceExpired("too old resource version"))},
	})
}

// Hang gives no answer until the client gives up.
func Hang(w http.ResponseWriter, r *http.Request) {
	<-r.Context().Done()
	Drop(w, r)
}

// Drop breaks the request off with no answer.
func Drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func status(err *apierrors.StatusError) *metav1.Status {
	err.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return &err.ErrStatus
}

func reply[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // The client has hung up.
}
