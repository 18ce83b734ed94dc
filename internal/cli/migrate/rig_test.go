package migrate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/engine"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const (
	accounts, configMaps, requests = "serviceaccounts", "configmaps", "updaterequests"
	policyLabel                    = downstream.PolicyLabel
)

// rig is a cluster in memory, on a fake clock, with the ServiceAccount a/app as the trigger. It adds what kubetest
// lacks: dry runs, access reviews, and a Kyverno that generates the ConfigMaps in renders for the policy "new".
type rig struct {
	*testing.T
	cluster *kubetest.Server
	trigger *kubetest.Object
	options snapshot.Options
	renders []string
	// admit, if set, may refuse a dry run, or a write by Kyverno.
	admit func(method string, o *kubetest.Object) *apierrors.StatusError
	// failure, if set, is the message of a request that fails.
	failure string
	// kyvernoMay answers the SubjectAccessReviews. We may not impersonate it.
	kyvernoMay func(authorizationv1.ResourceAttributes) bool
}

func inBubble(t *testing.T, name string, test func(r *rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{T: t, cluster: kubetest.New(), kyvernoMay: func(authorizationv1.ResourceAttributes) bool { return true }}
			r.options = snapshot.Options{Namespace: "reaper", Deletes: true, Options: engine.Options{Managers: downstream.Managers(), Kyverno: kyverno.Options{
				Overrides: kyverno.Overrides{Version: version.MustParseSemantic("1.19.1"), ResourceFilters: kyverno.ParseFilters("[Node,*,*]")},
			}}}
			r.cluster.Apply(kubetest.Plain("Namespace", "a"))
			r.trigger = r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/app", "new=on"))
			r.cluster.React(t.Context(), requests, r.generate)
			test(r)
		})
	})
}

// left stores a ConfigMap that the deleted GeneratingPolicy "old" generated, and that someone has edited.
func (r *rig) left(name string) *kubetest.Object {
	o := kubetest.Downstream("a/"+name, "old", r.trigger)
	o.Object["data"] = map[string]any{"from": "team"}
	return r.cluster.Apply(o)
}

// leftByClusterPolicy is left for a ClusterPolicy, whose labels do not name the trigger.
func (r *rig) leftByClusterPolicy(name string) {
	r.left(name)
	r.cluster.Label(configMaps, "a/"+name, "generate.kyverno.io/trigger-name", "generate.kyverno.io/rule-name=rule")
}

// policy stores the policy "new", which wants the named ConfigMaps.
func (r *rig) policy(synchronized bool, names ...string) {
	r.renders = names
	p := kubetest.Policy{Name: "new", Names: "'" + strings.Join(names, "'; '") + "'", Data: "{'from': 'new'}"}.Object()
	r.must(unstructured.SetNestedField(p.Object, synchronized, "spec", "evaluation", "synchronize", "enabled"))
	r.cluster.Apply(p)
}

func (r *rig) annotate(resource, key, name, value string) {
	r.cluster.Edit(resource, key, func(o *kubetest.Object) { o.SetAnnotations(map[string]string{name: value}) })
}

// generate does as Kyverno 1.19: it skips what is not the policy's, and stops at its first error.
func (r *rig) generate(before, request *kubetest.Object) {
	if kubetest.State(request) != "Pending" || kubetest.State(before) == "Pending" {
		return
	}
	state := "Completed"
	for _, name := range r.renders {
		o, method := r.rendered(name), http.MethodPost
		if existing := r.cluster.Get(configMaps, "a/"+name); existing != nil && existing.GetLabels()[policyLabel] != "new" {
			continue
		} else if existing != nil {
			method = http.MethodPut
		}
		if r.admit != nil && r.admit(method, o) != nil {
			state = "Failed"
			break
		}
		r.cluster.Apply(o)
	}
	if state == "Failed" && r.failure != "" {
		r.cluster.Edit(requests, "kyverno/"+request.GetName(), func(o *kubetest.Object) { o.Object["status"] = map[string]any{"state": state, "message": r.failure} })
		r.cluster.Delete(requests, "kyverno/"+request.GetName())
	}
	r.cluster.End("kyverno/"+request.GetName(), state)
}

func (r *rig) rendered(name string) *kubetest.Object {
	o := kubetest.Downstream("a/"+name, "new", r.trigger)
	o.Object["data"] = map[string]any{"from": "new"}
	return o
}

// RoundTrip implements http.RoundTripper.
func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	if strings.HasSuffix(req.URL.Path, "/selfsubjectreviews") {
		defer req.Body.Close()
		body := `{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "status": {"userInfo": {"username": "alice"}}}`
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
	review := strings.HasSuffix(req.URL.Path, "accessreviews")
	if !review && !req.URL.Query().Has("dryRun") {
		return r.cluster.RoundTrip(req)
	}
	defer req.Body.Close()
	var (
		o       kubetest.Object
		asked   authorizationv1.SubjectAccessReview
		answer  any = &o
		refused *apierrors.StatusError
	)
	if review {
		r.must(json.NewDecoder(req.Body).Decode(&asked))
		asked.Status.Allowed, answer = path.Base(req.URL.Path) == "subjectaccessreviews" && r.kyvernoMay(*asked.Spec.ResourceAttributes), &asked
	} else {
		r.must(json.NewDecoder(req.Body).Decode(&o))
		if r.admit != nil {
			refused = r.admit(req.Method, &o)
		}
		if refused == nil && req.Method == http.MethodPost {
			refused = apierrors.NewAlreadyExists(schema.GroupResource{Resource: configMaps}, o.GetName())
		}
	}
	code := http.StatusOK
	if refused != nil {
		status := refused.ErrStatus
		status.APIVersion, status.Kind = "v1", "Status"
		code, answer = int(status.Code), status
	}
	body, err := json.Marshal(answer)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body))}, err
}

func (r *rig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) snapshot() *snapshot.Snapshot {
	config := r.cluster.Config()
	config.Transport = r
	s, err := snapshot.Take(r.Context(), config, r.options)
	r.must(err)
	r.Cleanup(s.Close)
	return s
}

func (r *rig) prune(pr Pruning) *Plan {
	r.Helper()
	pr.Scope = Scope{Policy: "old", KyvernoNamespace: "kyverno"}
	plan, err := Prune(r.Context(), r.snapshot(), pr)
	r.must(err)
	return plan
}

func (r *rig) adopt(a Adoption) *Plan {
	r.Helper()
	a.Scope, a.KyvernoUser = Scope{Policy: "new", KyvernoNamespace: "kyverno"}, "kyverno"
	plan, err := Adopt(r.Context(), r.snapshot(), a)
	r.must(err)
	return plan
}

func (r *rig) run(plan *Plan) *Plan {
	r.Helper()
	r.must(plan.Run(r.Context()))
	return plan
}

// ends checks every item, each given as "name outcome: part of the message".
func (r *rig) ends(plan *Plan, want ...string) {
	r.Helper()
	got := map[string]string{}
	for _, item := range plan.Items {
		got[fmt.Sprint(item.Object.Name, " ", item.Outcome)] = item.Message
	}
	rest := maps.Clone(got)
	for _, w := range want {
		item, part, _ := strings.Cut(w, ": ")
		if message, found := got[item]; !found || !strings.Contains(message, part) {
			r.Errorf("want %q, got %q", w, got)
		}
		delete(rest, item)
	}
	if len(rest) > 0 {
		r.Errorf("unexpected items: %q", rest)
	}
}

// is checks whose label a ConfigMap has, and where its contents are from.
func (r *rig) is(name, policy, from string) {
	r.Helper()
	o := r.cluster.Get(configMaps, "a/"+name)
	if o == nil {
		r.Fatalf("%s is gone", name)
	}
	if got, _, _ := unstructured.NestedString(o.Object, "data", "from"); got != from || o.GetLabels()[policyLabel] != policy {
		r.Errorf("%s is policy %s's with contents from %s, want %s and %s", name, o.GetLabels()[policyLabel], got, policy, from)
	}
}

// remember plays Kyverno's cache of a deleted namespaced policy, which undoes every change to the object.
func (r *rig) remember(o *kubetest.Object) {
	r.cluster.React(r.Context(), configMaps, func(_, after *kubetest.Object) {
		if after == nil || after.GetLabels()[policyLabel] != "old" {
			time.Sleep(time.Second)
			r.cluster.Apply(o)
		}
	})
}
