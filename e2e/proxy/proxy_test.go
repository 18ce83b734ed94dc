package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start returns a proxy, a client of it, and the number of the client's requests that got through.
func start(t *testing.T) (*proxy.Proxy, dynamic.ResourceInterface, *atomic.Int32) {
	var served atomic.Int32
	upstream := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer client" {
			served.Add(1)
		}
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("watch") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		_, _ = fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Pod"}`)
	}))
	t.Cleanup(upstream.Close)
	insecure := rest.TLSClientConfig{Insecure: true}
	p, err := proxy.Start(&rest.Config{Host: upstream.URL, BearerToken: "admin", TLSClientConfig: insecure})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	client := dynamic.NewForConfigOrDie(&rest.Config{Host: p.URL, BearerToken: "client", TLSClientConfig: insecure})
	return p, client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "pods"}).Namespace("team"), &served
}

func TestRecordsAndPassesOn(t *testing.T) {
	p, pods, served := start(t)
	if _, err := pods.Get(t.Context(), "web", metav1.GetOptions{}, "status"); err != nil || served.Load() != 1 {
		t.Fatalf("%d requests got through with the client's token, error %v", served.Load(), err)
	}
	want := []proxy.Request{{Verb: "get", Resource: "pods/status", Namespace: "team", Name: "web", Path: "/api/v1/namespaces/team/pods/web/status"}}
	if diff := cmp.Diff(want, p.Requests()); diff != "" {
		t.Error(diff)
	}
}

func TestFaultBeforeAndAfter(t *testing.T) {
	p, pods, served := start(t)
	for landed, add := range []func(proxy.Hook) func(){p.Before, p.After} {
		remove := add(func(proxy.Request) proxy.Fault { return proxy.Status(http.StatusServiceUnavailable) })
		if err := pods.Delete(t.Context(), "web", metav1.DeleteOptions{}); !apierrors.IsServiceUnavailable(err) || int(served.Load()) != landed {
			t.Errorf("%d requests got through, want %d; error %v", served.Load(), landed, err)
		}
		remove()
	}
	if err := pods.Delete(t.Context(), "web", metav1.DeleteOptions{}); err != nil {
		t.Errorf("with the hooks removed: %v", err)
	}
}

func TestHang(t *testing.T) {
	p, pods, served := start(t)
	ctx, giveUp := context.WithCancel(t.Context())
	p.Before(func(proxy.Request) proxy.Fault {
		giveUp()
		return proxy.Hang
	})
	if err := pods.Delete(ctx, "web", metav1.DeleteOptions{}); !errors.Is(err, context.Canceled) || served.Load() != 0 {
		t.Errorf("%d requests got through, error %v", served.Load(), err)
	}
}

func TestWatchIsCutAndExpires(t *testing.T) {
	p, pods, _ := start(t)
	open, err := pods.Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	p.Before(func(proxy.Request) proxy.Fault { return proxy.Expired })
	p.CutWatches()
	for event := range open.ResultChan() {
		t.Log(event.Type)
	}
	resumed, err := pods.Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer resumed.Stop()
	if err := apierrors.FromObject((<-resumed.ResultChan()).Object); !apierrors.IsResourceExpired(err) {
		t.Errorf("got %v, want an expired watch", err)
	}
}
