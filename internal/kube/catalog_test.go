package kube_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// A real API server leaves custom kinds out only for a moment after it starts,
// too briefly to test on. e2e/faults restarts one.
func TestAKindStaysUntilItsResourceAnswersNotFound(t *testing.T) {
	var widgetsAnswer atomic.Int32 // 0 while discovery lists them.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch answer := int(widgetsAnswer.Load()); {
		case r.URL.Path == "/apis" && answer == 0:
			const version = `{"groupVersion": "example.com/v1", "version": "v1"}`
			fmt.Fprintf(w, `{"groups": [{"name": "example.com", "versions": [%s], "preferredVersion": %[1]s}]}`, version)
		case r.URL.Path == "/apis/example.com/v1":
			fmt.Fprint(w, `{"groupVersion": "example.com/v1", "resources": [{"name": "widgets", "kind": "Widget"}]}`)
		case r.URL.Path == "/apis/example.com/v1/widgets":
			w.WriteHeader(answer)
		default:
			fmt.Fprint(w, "{}")
		}
	}))
	defer server.Close()
	catalog, err := kube.Discover(discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL}))
	if err != nil {
		t.Fatal(err)
	}
	for _, answer := range []int32{0, http.StatusServiceUnavailable, http.StatusForbidden, http.StatusOK, http.StatusNotFound} {
		widgetsAnswer.Store(answer)
		if err := catalog.Refresh(t.Context()); err != nil {
			t.Fatal(err)
		}
		if _, served := catalog.ByKind(schema.GroupKind{Group: "example.com", Kind: "Widget"}); served != (answer != http.StatusNotFound) {
			t.Errorf("after a %d, served is %t", answer, served)
		}
	}
}
