package browser_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

func startCluster(t *testing.T, kyverno string, values ...string) *cluster.Cluster {
	t.Helper()
	c, err := cluster.Start(t.Context(), cluster.Options{Kyverno: kyverno})
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs(8))
		}
		c.Stop()
	})
	must(t, c.InstallReaper(t.Context(), values...))
	return c
}

// applyPolicy generates the ConfigMap NAME in each Namespace that meets the condition.
func applyPolicy(t *testing.T, c *cluster.Cluster, name, cleanup, condition string) {
	t.Helper()
	must(t, c.Apply(t.Context(), fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1beta1
kind: GeneratingPolicy
metadata:
  name: %[1]s
  annotations: {gpol-reaper.io/cleanup: %[2]s}
spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  matchConditions:
    - {name: opted-in, expression: %[3]q}
  generate:
    - expression: >-
        generator.Apply(object.metadata.name,
          [{"apiVersion": dyn("v1"), "kind": dyn("ConfigMap"), "metadata": dyn({"name": "%[1]s"})}])
`, name, cleanup, condition)))
	must(t, c.WaitPolicy(t.Context(), "", name))
}

// optIn creates a Namespace with the label POLICY=on, and waits for its ConfigMap.
func optIn(t *testing.T, c *cluster.Cluster, namespace, policy string) {
	t.Helper()
	must(t, c.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: map[string]string{policy: "on"}}}))
	eventually(t, func() error {
		_, err := c.Kube.CoreV1().ConfigMaps(namespace).Get(t.Context(), policy, metav1.GetOptions{})
		return err
	})
}

func optOut(t *testing.T, c *cluster.Cluster, namespace, policy, user string) {
	t.Helper()
	_, _, err := c.Kubectl(t.Context(), "label", "namespace", namespace, policy+"-", "--as", user, "--as-group", "system:masters")
	must(t, err)
}

// fetch sends a GET, which edit may change first.
func fetch(t *testing.T, url string, edit ...func(*http.Request)) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	for _, e := range edit {
		e(request)
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func getJSON[T any](t *testing.T, url string) (value T) {
	t.Helper()
	status, body := fetch(t, url)
	if err := json.Unmarshal([]byte(body), &value); err != nil || status != http.StatusOK {
		t.Fatalf("GET %s: status %d, %v: %s", url, status, err, body)
	}
	return value
}
