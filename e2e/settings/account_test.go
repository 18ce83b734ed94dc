package settings_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// renamedAccount runs the server with the chart's arguments, which must leave the account to be read.
func renamedAccount(p play) {
	reaper := p.serve(cluster.ReaperOptions{})
	p.Policy(scene.Policy{Conditions: []string{p.OptIn()}})
	wanted := p.Generated(p.DownstreamOf(p.Namespace("a", p.On())))
	p.gateSees("kyverno-background-controller", true)

	ctx := context.WithoutCancel(p.Context())
	rename := func(account string) {
		_, err := p.Kube.AppsV1().Deployments(cluster.KyvernoNamespace).Patch(ctx, "kyverno-background-controller", types.MergePatchType,
			fmt.Appendf(nil, `{"spec": {"template": {"spec": {"serviceAccountName": %q}}}}`, account), metav1.PatchOptions{})
		p.Must(err)
	}
	rename("renamed")
	p.Cleanup(func() { rename("kyverno-background-controller") })
	p.kubectl("create", "rolebinding", p.ID, "-n", wanted.Namespace, "--clusterrole=cluster-admin", "--serviceaccount=kyverno:renamed")
	p.shows(reaper, "serviceAccount=renamed")
	p.Eventually(func() string {
		_, stderr, err := p.Kubectl(p.Context(), "delete", "configmap", wanted.Name, "-n", wanted.Namespace, "--dry-run=server", "--as=system:serviceaccount:kyverno:renamed")
		if !strings.Contains(fmt.Sprint(stderr, err), "gpol-reaper refuses this") {
			return fmt.Sprintf("the gate does not refuse the renamed account: %s %v", stderr, err)
		}
		return ""
	})
	if complaint := lacks(p.audit("").Kyverno, "serviceAccount=renamed"); complaint != "" {
		p.Error(complaint)
	}

	p.redeploy("background-controller", func(c *corev1.Container) { c.Image = strings.Replace(c.Image, p.Kyverno, "v1.19.0", 1) })
	p.gateSees("renamed", false)
}

// gateSees waits until the gate is registered for one of Kyverno's accounts, with or without DELETE.
func (p play) gateSees(account string, deletes bool) {
	p.Helper()
	p.Eventually(func() string {
		configuration, err := p.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(p.Context(), webhook.ConfigurationName, metav1.GetOptions{})
		p.Must(err)
		for _, w := range configuration.Webhooks {
			if w.Name == "gate.gpol-reaper.io" && len(w.Rules) > 0 && strings.Contains(fmt.Sprint(w.MatchConditions), "kyverno:"+account) &&
				slices.Contains(w.Rules[0].Operations, admissionregistrationv1.Delete) == deletes {
				return ""
			}
		}
		return fmt.Sprintf("want the gate for %s, with DELETE %t: %+v", account, deletes, configuration.Webhooks)
	})
}
