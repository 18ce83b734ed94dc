package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// cleanupRequests returns our UpdateRequests with deleteDownstream for the scene's policy.
func (p *play) cleanupRequests() []*unstructured.Unstructured {
	p.stage.mu.Lock()
	defer p.stage.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(p.stage.requests)), func(request *unstructured.Unstructured) bool {
		policy, _, _ := unstructured.NestedString(request.Object, "spec", "policy")
		entries, _, _ := unstructured.NestedSlice(request.Object, "spec", "ruleContext")
		return policy != p.ID || entries[0].(map[string]any)["deleteDownstream"] != true
	})
}

func (p *play) noCleanupRequest() {
	p.Helper()
	if requests := p.cleanupRequests(); len(requests) > 0 {
		p.Errorf("gpol-reaper wrote a cleanup request: %v", requests[0].Object)
	}
}

func items[T any](p *play, route string) []T {
	p.Helper()
	response, err := http.Get(p.stage.reaper.DashboardURL + "/api/v1/" + route + "?perPage=1000")
	p.Must(err)
	defer response.Body.Close()
	var page struct{ Items []T }
	p.Must(json.NewDecoder(response.Body).Decode(&page))
	return page.Items
}

type finding struct {
	Policy, Reason, Message string
	Downstream              scene.Ref
}

func (p *play) findings() []finding {
	return slices.DeleteFunc(items[finding](p, "orphans"), func(f finding) bool { return path.Base(f.Policy) != p.ID })
}

// status waits until gpol-reaper's view of the scene's policy passes a check.
func (p *play) status(what string, passes func(report.Policy) bool) {
	p.Helper()
	p.Eventually(func() string {
		all := slices.DeleteFunc(items[report.Policy](p, "policies"), func(policy report.Policy) bool { return policy.Name != p.ID })
		if slices.ContainsFunc(all, passes) {
			return ""
		}
		return fmt.Sprintf("gpol-reaper does not show %s: %+v", what, all)
	})
}

// generated waits for a downstream, and until gpol-reaper has seen it and its trigger too, and guards its kind.
func (p *play) generated(ref scene.Ref) scene.Ref {
	p.Helper()
	return p.generatedFor(1, ref)
}

// generatedFor is generated, where gpol-reaper must know of so many matching triggers. It only witnesses what it knew to match.
func (p *play) generatedFor(triggers int, ref scene.Ref) scene.Ref {
	p.Helper()
	ref = p.Generated(ref)
	if !alone {
		p.status("a downstream and its triggers", func(policy report.Policy) bool { return policy.Downstreams > 0 && policy.Triggers >= triggers })
		p.awaitGate(ref)
	}
	return ref
}

// Policy confines a policy to the scenario's own namespaces. Otherwise Kyverno
// would write, and often fail and retry, a request for every other scenario's update.
func (p *play) Policy(policy scene.Policy) {
	p.Helper()
	const field = "namespaceSelector: {"
	own := field + fmt.Sprintf("matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%[1]s-a, %[1]s-b, %[1]s-ns, %[1]s-bystander]}], ", p.ID)
	if strings.Contains(policy.Constraints, field) {
		policy.Constraints = strings.Replace(policy.Constraints, field, own, 1)
	} else {
		policy.Constraints = own + "}, " + policy.Constraints
	}
	p.Scene.Policy(policy)
}

// pair is the usual start: namespaces A and B opt in, and each gets its downstream.
type pair struct{ a, b, ofA, ofB scene.Ref }

func (p *play) pair(policy scene.Policy, labels ...string) pair {
	p.Helper()
	p.Policy(policy)
	labels = append(labels, p.On())
	a := p.Namespace("a", labels...)
	ofA := p.generated(p.DownstreamOf(a))
	b := p.Namespace("b", labels...)
	return pair{a, b, ofA, p.generated(p.DownstreamOf(b))}
}

// account is the other usual start: a ServiceAccount opts in, and gets its downstream.
func (p *play) account(policy scene.Policy) (trigger, downstream scene.Ref) {
	p.Helper()
	namespace := p.Namespace("ns", p.On())
	policy.Resource = "serviceaccounts"
	p.Policy(policy)
	trigger = p.Account(namespace, "app", p.On())
	return trigger, p.generated(p.DownstreamOf(trigger))
}

func refs(all ...scene.Ref) []scene.Ref { return all }

func when(conditions ...string) scene.Policy { return scene.Policy{Conditions: conditions} }
