package reports

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// The fake client ignores field selectors, as Kyverno's reports-server does.
func TestReportsOfOtherNamesAreIgnored(t *testing.T) {
	run(t, func(r *rig) {
		add := func(name string) {
			theirs := &unstructured.Unstructured{}
			theirs.SetName(name)
			theirs.SetNamespace("a")
			theirs.SetLabels(map[string]string{managedBy: Name})
			r.must(r.client.Tracker().Create(wg.Resource, theirs, "a"))
		}
		r.writes(soon, func() { add("before"); r.sweep.Orphans = holds("a") }, "create policyreports a")
		r.writes(soon, func() { add("after") })
		r.writes(soon, func() { r.must(r.client.Tracker().Delete(wg.Resource, "a", "before")) })
		r.stop()
		r.writes(soon, func() { r.start((*Writer).Run) })
		r.writes(soon, func() { r.sweep.Orphans = nil }, "delete policyreports a")
		r.stop()
		r.writes(time.Hour, func() { r.start((*Writer).Withdraw) })
		if r.warnings() != 0 {
			r.Errorf("the log has: %s", &r.log)
		}
	})
}

// The answer never ends properly, so only a client that decodes one report at a time sees the first.
func TestAListIsReadOneReportAtATime(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"items": [{"metadata": {"name": "first"}}, {"metadata": `)
	}))
	defer server.Close()
	reader, err := kube.NewReader(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	var seen []string
	_, err = kube.Each(t.Context(), &patient{ResourceInterface: ClientOf(reader).Resource(wg.Resource)}, named, func(o *unstructured.Unstructured) error {
		seen = append(seen, fmt.Sprint(o.GetKind(), " ", o.GetName()))
		return nil
	})
	if err == nil || !slices.Equal(seen, []string{"PolicyReport first"}) {
		t.Errorf("got %q, %v", seen, err)
	}
}
