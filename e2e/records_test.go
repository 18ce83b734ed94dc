package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// requestScenarios count our UpdateRequests. They run alone: until a new policy is
// evaluated it might want any object, which takes a pending request back.
var requestScenarios = []scenario{
	{"exact-update-request", func(p *play) {
		w := p.pair(optInByKey(p))
		p.kubectl("--as=alice", "--as-group=system:masters", "label", "namespace", w.a.Name, p.Off())
		done := p.Record(w.a, api.Done, api.TriggerUnmatched)
		requests := p.cleanupRequests()
		if len(requests) != 1 || requests[0].GetNamespace() != cluster.KyvernoNamespace {
			p.Fatalf("got the requests %v, want one in Kyverno's namespace", requests)
		}
		want := map[string]any{
			"requestType": "cel-generate", "policy": p.ID, "rule": "", "deleteDownstream": false,
			"resource": map[string]any{}, "context": map[string]any{},
			"ruleContext": []any{map[string]any{
				"rule": "", "deleteDownstream": true, "synchronize": true,
				"trigger": map[string]any{"apiVersion": "v1", "kind": "Namespace", "name": w.a.Name, "uid": string(w.a.UID)},
			}},
		}
		if diff := cmp.Diff(want, requests[0].Object["spec"]); diff != "" {
			p.Errorf("the UpdateRequest's spec (-want +got):\n%s", diff)
		}

		spec, status := done.Spec, done.Status
		if spec.ChangedBy != "alice" || spec.Evidence != api.Witnessed || spec.Turned.Expression != p.OptInByKey() {
			p.Errorf("the record does not say who changed what: %+v", spec)
		}
		if len(status.UpdateRequests) != 1 || status.UpdateRequests[0].Name != requests[0].GetName() || status.UpdateRequests[0].State != "Completed" {
			p.Errorf("the record has the requests %+v", status.UpdateRequests)
		}
		if len(status.Downstreams) != 1 || status.Downstreams[0].ObjectRef != w.ofA || status.Downstreams[0].Outcome != api.OutcomeDeleted {
			p.Errorf("the record has the downstreams %+v", status.Downstreams)
		}
		if slices.ContainsFunc(status.Timeline, func(s api.Step) bool { return strings.HasPrefix(s.Message, "Deleted ") }) {
			p.Errorf("the request alone should have removed it: %+v", status.Timeline)
		}
		table := p.kubectl("-n", cluster.Namespace, "get", "cleanups", done.Name)
		if !regexp.MustCompile(fmt.Sprintf(`NAME +POLICY +TRIGGER +CHANGE +PHASE +REASON +AGE\n\S+ +%s +Namespace %s +MatchLost +Done +TriggerUnmatched +\d`, p.ID, w.a.Name)).MatchString(table) {
			p.Errorf("kubectl shows:\n%s", table)
		}
		p.event("DownstreamDeleted", w.a.Name, p.ID)
	}},
	{"second-transition", func(p *play) {
		w := p.pair(optInByKey(p))
		for want := 1; want <= 2; want++ {
			p.Label(w.a, p.On())
			p.Generated(w.ofA)
			p.Label(w.a, p.Off())
			p.Expect(scene.End{Gone: refs(w.ofA)})
			if got := len(p.cleanupRequests()); got != want {
				p.Fatalf("got %d requests, want %d", got, want)
			}
		}
	}},
}

// recordScenarios are about what gpol-reaper writes.
var recordScenarios = []scenario{
	{"irrelevant-update", func(p *play) {
		w := p.pair(optInByKey(p))
		if _, warnings, err := p.Kubectl(p.Context(), "label", "namespace", w.a.Name, "unrelated=yes"); err != nil || warnings != "" {
			p.Errorf("got %v and the warnings %q", err, warnings)
		}
		p.Expect(p.sparing(scene.End{Untouched: refs(w.ofB)}, w.ofA))
		p.noRecord()
	}},
	{"warning", func(p *play) { p.warned(p.pair(optInByKey(p)).a) }},
	{"refused-then-allowed", func(p *play) {
		w := p.pair(optInByKey(p))
		p.refuseOptOut(w.a)
		if p.Edit(w.a, "labels", []string{p.Off()}) == nil {
			p.Fatal("the update was not refused")
		}
		p.Record(w.a, api.Withdrawn, api.NeverLanded)
		p.kubectl("patch", "validatingpolicy", p.ID, "--type=merge", "-p", `{"spec": {"validations": [{"expression": "true"}]}}`)
		p.Eventually(func() string {
			_, refusal, _ := p.Kubectl(p.Context(), "--as=bob", "--as-group=system:masters", "label", "namespace", w.a.Name, p.Off())
			return regexp.MustCompile("denied.*").FindString(refusal)
		})
		if done := p.Record(w.a, api.Done, ""); done.Spec.ChangedBy != "bob" {
			p.Errorf("changed by %q, want bob", done.Spec.ChangedBy)
		}
		if first := p.Record(w.a, api.Withdrawn, api.NeverLanded); first.Spec.ChangedBy == "bob" {
			p.Error("the refused attempt was rewritten")
		}
		p.Expect(scene.End{Gone: refs(w.ofA), Untouched: refs(w.ofB)})
	}},
}

func (p *play) kubectl(args ...string) string {
	p.Helper()
	stdout, _, err := p.Kubectl(p.Context(), args...)
	p.Must(err)
	return stdout
}

// warned checks that kubectl shows a warning that names the policy, on a dry run and for real.
func (p *play) warned(namespace scene.Ref) {
	p.Helper()
	p.optOutWarns(namespace, "server")
	p.optOutWarns(namespace, "none")
}

func (p *play) optOutWarns(namespace scene.Ref, dryRun string) {
	p.Helper()
	p.Eventually(func() string {
		_, warnings, err := p.Kubectl(p.Context(), "label", "namespace", namespace.Name, p.Off(), "--dry-run="+dryRun)
		if p.Must(err); !strings.Contains(warnings, fmt.Sprintf("Warning: this object no longer matches policy %q", p.ID)) {
			return "kubectl printed: " + warnings
		}
		return ""
	})
}

// event waits for an Event on each of the named objects of this scenario.
func (p *play) event(reason string, names ...string) {
	p.Helper()
	p.Eventually(func() string {
		events, err := p.Kube.CoreV1().Events("").List(p.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		p.Must(err)
		for _, name := range names {
			if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
				on := e.InvolvedObject
				return on.Name == name && (on.Namespace == "" || strings.HasPrefix(on.Namespace, p.ID+"-"))
			}) {
				return fmt.Sprintf("%s has no Event %s", name, reason)
			}
		}
		return ""
	})
}
