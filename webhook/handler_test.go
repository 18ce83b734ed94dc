package webhook_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

func TestMain(m *testing.M) {
	// The fuzzer itself leaves a signal handler behind.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

const byKey = "object.metadata.labels['k'] == 'on'"

func policyWith(t testing.TB, synchronized bool, conditions ...string) *cel.Policy {
	var list string
	for i, c := range conditions {
		list += fmt.Sprintf("{name: c%d, expression: %q},", i, c)
	}
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, `{kind: GeneratingPolicy, metadata: {name: access}, spec: {
		evaluation: {synchronize: {enabled: %t}}, matchConditions: [%s], generate: [{expression: "true"}],
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]}}}`, synchronized, list), object); err != nil {
		t.Fatal(err)
	}
	return cel.Compile(object)
}

func update(oldLabels, newLabels, extra string) string {
	const object = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a", "labels": {%s}}}`
	return fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": "UPDATE",
		"resource": {"version": "v1", "resource": "namespaces"}, "userInfo": {"username": "alice"}, "oldObject": `+object+`, "object": `+object+`%s}}`,
		oldLabels, newLabels, extra)
}

func handlerFor(nominate func(webhook.Nomination), policies ...*cel.Policy) http.Handler {
	return webhook.NewHandler(webhook.Options{
		Policies:  func(schema.GroupResource) []*cel.Policy { return policies },
		Namespace: func(string) *corev1.Namespace { return nil },
		Nominate:  nominate, Log: slog.New(slog.DiscardHandler),
	})
}

func post(h http.Handler, path string, body io.Reader) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodPost, path, body), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json; charset=utf-8")
	h.ServeHTTP(response, request)
	return response
}

// allowed returns the warnings of a response that must allow and not patch.
func allowed(t *testing.T, response *httptest.ResponseRecorder) []string {
	t.Helper()
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(response.Body.Bytes(), &review); err != nil || review.Kind != "AdmissionReview" || review.Response == nil {
		t.Fatalf("got %d %s", response.Code, response.Body)
	}
	if r := review.Response; !r.Allowed || r.UID == "" || r.Patch != nil || review.Request != nil {
		t.Fatalf("got %s", response.Body)
	}
	return review.Response.Warnings
}

func TestTransitions(t *testing.T) {
	const on, off = `"k": "on"`, `"k": "off"`
	plain := policyWith(t, true, byKey)
	for name, c := range map[string]struct {
		policy              *cel.Policy
		review              string
		warned, nominations int
	}{
		"turns false":      {plain, update(on, off, ""), 1, 1},
		"key removed":      {plain, update(on, "", ""), 1, 1},
		"dry run":          {plain, update(on, "", `, "dryRun": true`), 1, 0},
		"unsynchronized":   {policyWith(t, false, byKey), update(on, "", ""), 1, 0},
		"irrelevant":       {plain, update(on, on+`, "x": "y"`, ""), 0, 0},
		"never matched":    {plain, update(off, "", ""), 0, 0},
		"gained":           {plain, update("", on, ""), 0, 0},
		"scale":            {plain, update(on, "", `, "subResource": "scale"`), 0, 0},
		"create":           {plain, strings.Replace(update(on, "", ""), "UPDATE", "CREATE", 1), 0, 0},
		"beside a lookup":  {policyWith(t, true, "dyn(resource.Get('v1', 'secrets', 'x', 'y')) != null", byKey), update(on, off, ""), 1, 1},
		"beside a request": {policyWith(t, true, "request.userInfo.username == 'bob'", byKey), update(on, "", ""), 1, 1},
		"turns unknown":    {policyWith(t, true, "int(object.metadata.labels.k) > 0"), update(`"k": "1"`, on, ""), 0, 0},
	} {
		for _, path := range []string{"/validate", "/mutate"} {
			var got []webhook.Nomination
			h := handlerFor(func(n webhook.Nomination) { got = append(got, n) }, policyWith(t, true, "does not compile"), c.policy)
			warnings := allowed(t, post(h, path, strings.NewReader(c.review)))
			if len(warnings) != c.warned || strings.Count(strings.Join(warnings, ""), `"access"`) != c.warned || len(got) != c.nominations {
				t.Errorf("%s on %s: got the warnings %q and %d nominations", name, path, warnings, len(got))
			}
			if len(got) > 0 && (got[0].User != "alice" || got[0].Old.GetName() != "a" || got[0].Policy != c.policy) {
				t.Errorf("%s: got %+v", name, got[0])
			}
		}
	}
}

func TestAPanicStillAllows(t *testing.T) {
	h := handlerFor(func(webhook.Nomination) { panic("boom") }, policyWith(t, true, byKey))
	allowed(t, post(h, "/validate", strings.NewReader(update(`"k": "on"`, "", ""))))
}

func TestBadInputNamesItsCause(t *testing.T) {
	h := handlerFor(func(webhook.Nomination) { t.Error("bad input nominated") }, policyWith(t, true, byKey))
	good := update(`"k": "on"`, "", "")
	for body, want := range map[string]string{
		"": "not an AdmissionReview", good[:len(good)/2]: "not an AdmissionReview", "[]": "not an AdmissionReview", good + "x": "not an AdmissionReview",
		strings.Replace(good, "k8s.io/v1", "k8s.io/v1beta1", 1):                    "expected apiVersion",
		strings.Replace(good, `"uid": "1"`, `"uid": 1`, 1):                         "request.uid",
		strings.Replace(good, `"uid": "1",`, "", 1):                                "request.uid",
		strings.Replace(good, `"oldObject"`, `"other"`, 1):                         "request.oldObject",
		strings.Replace(good, `"object": {`, `"object": "hunter2", "other": {`, 1): "request.object",
		`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`:         "no request",
	} {
		response := post(h, "/validate", strings.NewReader(body))
		if text := response.Body.String(); response.Code != http.StatusBadRequest || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%.40q: got %d %s, want 400 and %q", body, response.Code, text, want)
		}
	}
	response := httptest.NewRecorder()
	if h.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/validate", strings.NewReader(good))); response.Code != http.StatusUnsupportedMediaType {
		t.Errorf("without a Content-Type: got %d", response.Code)
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestBodyLimit(t *testing.T) {
	h := handlerFor(func(webhook.Nomination) {}, policyWith(t, true, byKey))
	large := `"k": "on", "x": "` + strings.Repeat("x", 3<<20) + `"`
	allowed(t, post(h, "/validate", strings.NewReader(update(large, large, ""))))

	for length, atMost := range map[int64]int{-1: 16<<20 + 1, 1 << 40: 0} {
		body, response := &endless{}, httptest.NewRecorder()
		request := httptest.NewRequest(http.MethodPost, "/validate", body)
		request.ContentLength, request.Header["Content-Type"] = length, []string{"application/json"}
		if h.ServeHTTP(response, request); response.Code != http.StatusRequestEntityTooLarge || body.read > atMost {
			t.Errorf("length %d: got %d after reading %d bytes", length, response.Code, body.read)
		}
	}
}

func FuzzReview(f *testing.F) {
	for _, seed := range []string{
		update(`"k": "on"`, "", ""), update(`"k": "on"`, `"k": null`, `, "dryRun": true`), update(`"k": [1]`, `"k": {"a": 1.5}`, `, "subResource": "status"`), "{}",
	} {
		f.Add(seed)
	}
	var logged strings.Builder
	policies := []*cel.Policy{policyWith(f, true, byKey), policyWith(f, true, "object.metadata.labels.exists(k, k == namespaceObject.metadata.name)")}
	h := webhook.NewHandler(webhook.Options{
		Policies:  func(schema.GroupResource) []*cel.Policy { return policies },
		Namespace: func(string) *corev1.Namespace { return nil },
		Nominate:  func(webhook.Nomination) {}, Log: slog.New(slog.NewTextHandler(&logged, nil)),
	})
	f.Fuzz(func(t *testing.T, body string) {
		if response := post(h, "/validate", strings.NewReader(body)); response.Code != http.StatusBadRequest {
			allowed(t, response)
		}
		if logged.Len() > 0 {
			t.Fatal(logged.String())
		}
	})
}

func TestAForgedReviewPutsNoNamespaceToRest(t *testing.T) {
	p := policyWith(t, true, "lists.range(int(object.metadata.labels.size)).all(i, !object.metadata.labels.text.contains('yz'))")
	sized := func(size int) string {
		return fmt.Sprintf(`"size": "%d", "text": %q`, size, strings.Repeat("x", 10_000))
	}
	h := handlerFor(func(webhook.Nomination) {}, p)
	for range 3 {
		allowed(t, post(h, "/validate", strings.NewReader(update(sized(2000), sized(2001), ""))))
	}
	stored := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(`{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {`+sized(20)+`}}}`), stored); err != nil {
		t.Fatal(err)
	}
	if v := p.Match(t.Context(), cel.Trigger{Object: stored, Resource: corev1.SchemeGroupVersion.WithResource("namespaces")}, nil); v.Result != cel.Match {
		t.Errorf("the real Namespace gets %s", v)
	}
}
