package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// runawayPolicies puts policies that cannot be evaluated beside a healthy one,
// on the same kind. Kyverno's background controller has no such limits and would
// never return, so it is down while they exist.
func runawayPolicies(r *rig) {
	r.Policy(r.configMaps(r.ID))
	triggers, p := r.triggers(3), r.start("--update-request-timeout=1s")
	var victims []scene.Ref
	for i := range 10 {
		victims = append(victims, r.Account(r.namespace, fmt.Sprint("victim", i), "victim=yes"))
	}
	r.Must(r.Drain(r.Context()))
	r.Must(r.StopBackground(r.Context()))
	r.Cleanup(func() { r.Must(r.StartBackground(context.Background())) })

	const apply = "generator.Apply(object.metadata.namespace, %s)"
	policies := []struct{ name, condition, generate string }{
		{"endless-condition", loops(9, "object.metadata.name != ''"), fmt.Sprintf(apply, "[]")},
		{"endless-generate", "true", loops(9, "object.metadata.name != ''")},
		{"hundred-thousand", "true", loops(5, fmt.Sprintf(apply, scene.ConfigMaps("'n' + d0 + d1 + d2 + d3 + d4")))},
	}
	var manifests []string
	for _, policy := range policies {
		manifests = append(manifests, scene.Policy{
			Name: policy.name, Resource: "serviceaccounts", Constraints: "objectSelector: {matchLabels: {victim: 'yes'}}",
			Conditions: []string{policy.condition}, Generate: policy.generate,
		}.YAML())
	}
	runaways := strings.Join(manifests, "---\n")
	r.Manifest(runaways)
	r.optOut(triggers[0])
	for _, policy := range policies {
		r.Eventually(func() string {
			events, err := r.Kube.CoreV1().Events("").List(r.Context(), metav1.ListOptions{FieldSelector: "reason=PolicyError,involvedObject.name=" + policy.name})
			r.Must(err)
			if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, "limit") }) {
				return fmt.Sprintf("no Event on %s names a limit: %v", policy.name, events.Items)
			}
			if p.metric(fmt.Sprintf("gpol_reaper_policy_errors{policy=%q}", policy.name)) == 0 {
				return "the metrics show no error for " + policy.name
			}
			return ""
		})
	}
	if n := p.metric(fmt.Sprintf("gpol_reaper_policy_errors{policy=%q}", r.ID)); n != 0 {
		r.Errorf("the healthy policy has %v errors", n)
	}
	_, err := p.review(r.forgeOptOut(r.account(victims[0])))
	r.Must(err)
	r.optOut(triggers[1])
	r.waitGone(triggers[:2]...)

	objects, err := cluster.Objects(runaways)
	r.Must(err)
	for _, policy := range objects {
		r.Must(r.Client.Delete(r.Context(), policy))
	}
	r.Must(r.StartBackground(r.Context()))
	r.optOut(triggers[2])
}

// loops runs body 10^depth times, with the digits d0, d1 and so on.
func loops(depth int, body string) string {
	for i := range depth {
		body = fmt.Sprintf("['0','1','2','3','4','5','6','7','8','9'].all(d%d, %s)", i, body)
	}
	return body
}
