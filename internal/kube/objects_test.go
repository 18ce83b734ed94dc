package kube_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

var secrets = kube.Kind{GroupKind: schema.GroupKind{Kind: "Secret"}, Resource: "secrets"}

func newReader(t *testing.T, config *rest.Config) *kube.Reader {
	reader, err := kube.NewReader(config)
	if err != nil {
		t.Fatal(err)
	}
	return reader
}

func listSecrets(t *testing.T, config *rest.Config, namespace string) (all []string, version string, err error) {
	version, err = kube.Each(t.Context(), newReader(t, config).Objects(secrets, "v1", namespace), metav1.ListOptions{Limit: 2}, func(o *unstructured.Unstructured) error {
		all = append(all, o.GetKind()+" "+o.GetName())
		return nil
	})
	return all, version, err
}

// answer is the body of every response.
type answer string

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(string(a)))}, nil
}

func (a answer) config() *rest.Config {
	config := kubetest.New().Config()
	config.Transport = a
	return config
}

func TestAListFollowsItsPagesAndStaysInItsNamespace(t *testing.T) {
	cluster := kubetest.New()
	var last string
	for _, key := range []string{"a/1", "a/2", "a/3", "b/4"} {
		last = cluster.Apply(kubetest.Plain("Secret", key)).GetResourceVersion()
	}
	got, version, err := listSecrets(t, cluster.Config(), "a")
	if err != nil || version != last || !slices.Equal(got, []string{"Secret 1", "Secret 2", "Secret 3"}) {
		t.Errorf("got %q at %q, and %v", got, version, err)
	}
}

func TestAListThatIsCutShortOrIsNoListIsAnError(t *testing.T) {
	const whole = `{"kind":"SecretList","items":[{"metadata":{"name":"1"}},{"metadata":{"name":"2"}}],"metadata":{"resourceVersion":"7"}}`
	for body, want := range map[answer]string{whole: "[Secret 1 Secret 2]", `{"metadata":{"resourceVersion":"7"},"items":null}`: "[]"} {
		if got, version, err := listSecrets(t, body.config(), ""); err != nil || version != "7" || fmt.Sprint(got) != want {
			t.Errorf("%s gives %q at %q, and %v", body, got, version, err)
		}
	}
	bad := []answer{`{}`, `null`, `[]`, `["items",[]]`, `{"kind":"Status"}`, `{"items":{}}`, `{"items":7}`, `{"items":[7]}`, `<html>`}
	for n := range len(whole) {
		bad = append(bad, answer(whole[:n]))
	}
	for _, body := range bad {
		if got, _, err := listSecrets(t, body.config(), ""); err == nil {
			t.Errorf("%s passes for the list %q", body, got)
		}
	}
}
