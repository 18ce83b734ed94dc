package settings_test

import (
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func (p play) kubectl(args ...string) {
	p.Helper()
	_, _, err := p.Kubectl(p.Context(), args...)
	p.Must(err)
}

func auditShowsThem(p play) {
	expect := func(args []string, warnings int, settings ...string) report.Kyverno {
		p.Helper()
		found := p.audit("", args...)
		if complaint := lacks(found.Kyverno, settings...); complaint != "" || len(found.Kyverno.Warnings) != warnings || !found.Complete {
			p.Errorf("audit %s: complete: %t, warnings: %q. %s", args, found.Complete, found.Kyverno.Warnings, complaint)
		}
		return found.Kyverno
	}
	all := expect(nil, 0, "version=1.19.1", "policyExceptions=off", "exceptionNamespace=*", "labelProtection=off", "protectManagedResources=off")
	if slices.ContainsFunc(all.Settings, func(s report.Setting) bool { return !s.Known }) {
		p.Errorf("an administrator could not read them all: %+v", all.Settings)
	}
	expect([]string{"--kyverno-namespace=default"}, 1, "version=unknown", "resourceFilters=unknown")
	expect([]string{"--kyverno-version=1.18.2", "--kyverno-resource-filters="}, 1, "version=1.18.2", "resourceFilters=0")

	p.kubectl("create", "clusterrole", p.ID, "--verb=get,list",
		"--resource=namespaces,generatingpolicies,namespacedgeneratingpolicies,policyexceptions.policies.kyverno.io")
	p.kubectl("create", "clusterrolebinding", p.ID, "--clusterrole="+p.ID, "--user=auditor")
	p.Eventually(func() string {
		if _, _, err := p.Kubectl(p.Context(), "get", "namespaces", "--as=auditor"); err != nil {
			return err.Error()
		}
		return ""
	})
	expect([]string{"--as=auditor"}, 1, "version=unknown", "policyExceptions=unknown", "resourceFilters=unknown", "labelProtection=unknown")
	table := p.command("", "audit", "--as=auditor")
	if !strings.Contains(table, "is forbidden; --kyverno-version supplies it") || !strings.Contains(table, "Warning: Kyverno's version is not known") {
		p.Errorf("the table says neither why nor what to do:\n%s", table)
	}
}

// unknownField gives the CRD a field, as a later Kyverno would.
func unknownField(p play) {
	for version := range 3 {
		p.kubectl("patch", "crd", "generatingpolicies.policies.kyverno.io", "--type=json", "--patch", fmt.Sprintf(
			`[{"op": "add", "path": "/spec/versions/%d/schema/openAPIV3Schema/properties/spec/properties/evaluation/properties/twins", "value": {"type": "boolean"}}]`, version))
	}
	// Kyverno does not notice a change to what a policy looks up, so it leaves the surplus.
	source := p.Create(scene.ConfigMap("default", p.ID), "name=first")
	policy := scene.Policy{Name: p.ID, Conditions: []string{p.OptIn()}, Generate: "generator.Apply(object.metadata.name, " +
		scene.ConfigMaps(fmt.Sprintf("resource.Get('v1', 'configmaps', 'default', '%s').metadata.labels.name", p.ID)) + ")"}
	p.Policy(policy)
	p.Eventually(func() string {
		stored, _, err := p.Kubectl(p.Context(), "patch", "generatingpolicy", p.ID, "--type=merge", "--patch", `{"spec": {"evaluation": {"twins": true}}}`, "-o", "yaml")
		if err != nil || !strings.Contains(stored, "twins: true") {
			return fmt.Sprint("the field is not stored: ", err)
		}
		return ""
	})
	p.Must(p.WaitPolicy(p.Context(), "", p.ID))
	first := p.Generated(scene.ConfigMap(p.Namespace("a", p.On()).Name, "first"))
	p.Label(source, "name=second")

	reaper := p.serve(cluster.ReaperOptions{})
	p.undecided(reaper, first, api.SetIncomplete, "spec.evaluation.twins")
	p.Expect(scene.End{Untouched: []scene.Ref{first}})
	if found := p.audit(policy.YAML(), "-f", "-"); len(found.Orphans) != 1 || found.Orphans[0].Downstream.String() != first.String() {
		p.Errorf("without the field it should be an orphan: %+v", found)
	}
}

func filteredTrigger(p play) {
	reaper := p.serve(cluster.ReaperOptions{})
	p.Policy(scene.Policy{Conditions: []string{p.OptIn()}})
	a := p.Namespace("a", p.On())
	ofA := p.Generated(p.DownstreamOf(a))

	configMaps := p.Kube.CoreV1().ConfigMaps(cluster.KyvernoNamespace)
	config, err := configMaps.Get(p.Context(), "kyverno", metav1.GetOptions{})
	p.Must(err)
	config.Data["resourceFilters"] += " [*/*," + a.Name + ",*]"
	_, err = configMaps.Update(p.Context(), config, metav1.UpdateOptions{})
	p.Must(err)
	p.shows(reaper, fmt.Sprint("resourceFilters=", strings.Count(config.Data["resourceFilters"], "[")))

	// A running controller would put the object back from its memory.
	p.Must(p.StopBackground(p.Context()))
	p.Delete(ofA)
	if c := p.Record(a, api.Failed, api.Unrepairable); !strings.Contains(c.Status.Message, "resourceFilters") || len(c.Status.UpdateRequests) > 0 {
		p.Errorf("want no request, and the filter as the reason: %+v", c.Status)
	}

	p.Create(scene.ConfigMap(cluster.KyvernoNamespace, "renamed"))
	for _, component := range []string{"background-controller", "admission-controller"} {
		p.redeploy(component, func(c *corev1.Container) {
			c.Env = append(slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "INIT_CONFIG" }), corev1.EnvVar{Name: "INIT_CONFIG", Value: "renamed"})
		})
	}
	p.shows(reaper, "resourceFilters=0")
}

// labelProtection comes last: it stops Kyverno, which would take the webhook out again.
func labelProtection(p play) {
	reaper := p.serve(cluster.ReaperOptions{})
	p.shows(reaper, "labelProtection=off")
	p.Must(p.StopKyverno(p.Context()))
	configurations := p.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configuration, err := configurations.Get(p.Context(), "kyverno-resource-validating-webhook-cfg", metav1.GetOptions{})
	p.Must(err)
	// It has no rule, so it is never called.
	configuration.Webhooks = append(configuration.Webhooks, admissionregistrationv1.ValidatingWebhook{
		Name: "protect-generation-labels.kyverno.svc", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionregistrationv1.SideEffectClassNone),
		ClientConfig: admissionregistrationv1.WebhookClientConfig{Service: &admissionregistrationv1.ServiceReference{Namespace: cluster.KyvernoNamespace, Name: "kyverno-svc"}},
	})
	_, err = configurations.Update(p.Context(), configuration, metav1.UpdateOptions{})
	p.Must(err)
	p.shows(reaper, "labelProtection=on")
}
