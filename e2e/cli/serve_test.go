package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

var serve = []string{"serve", "--namespace=default", "--webhook-addr=127.0.0.1:0", "--http-addr=127.0.0.1:0", "--dashboard-addr=127.0.0.1:0"}

func serveWithoutCRD(o operator) {
	o.fails(serve, "gpol-reaper crds | kubectl apply -f -")
	o.fails([]string{"approve", "--policy", "plain"}, "gpol-reaper is not installed")
}

func (o operator) cleanups() []api.Cleanup {
	client, err := records.NewClient(o.Config, cluster.Namespace)
	o.Must(err)
	list, err := client.List(o.Context(), metav1.ListOptions{})
	o.Must(err)
	return list.Items
}

// startServer returns a function that stops it. The end of the step does, too.
func (o operator) startServer() (stop func()) {
	reaper, err := o.StartReaper(o.Context(), cluster.ReaperOptions{Args: []string{"--sweep-interval=500ms"}})
	o.Must(err)
	o.Cleanup(reaper.Kill)
	return func() { o.Must(reaper.Stop()) }
}

// installLeastPrivilege gives the chart nothing but what `rbac` prints.
func (o operator) installLeastPrivilege() {
	all := []string{"get", "list", "watch", "delete"}
	core := func(resource string, verbs []string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}
	}
	want := []rbacv1.PolicyRule{core("configmaps", all), core("namespaces", all[:3]), core("persistentvolumeclaims", all), core("serviceaccounts", all[:3])}
	role := o.run(0, "rbac").stdout
	var printed rbacv1.ClusterRole
	o.Must(yaml.UnmarshalStrict([]byte(role), &printed))
	if diff := cmp.Diff(want, printed.Rules); diff != "" {
		o.Errorf("-want +got:\n%s", diff)
	}
	o.Manifest(role)

	values := filepath.Join(o.TempDir(), "values.yaml")
	o.Must(os.WriteFile(values, []byte(o.run(0, "rbac", "-o", "values").stdout), 0o600))
	o.Must(o.InstallReaper(o.Context(), "rbac.mode=least-privilege"))
	_, _, err := o.Helm(o.Context(), "upgrade", "gpol-reaper", cluster.Chart(), "--reuse-values", "-f", values)
	o.Must(err)
}

func serveAsPredicted(o operator) {
	before := o.audit(1)
	o.installLeastPrivilege()
	stop := o.startServer()

	var end scene.End
	predicted := map[string]string{}
	for _, f := range slices.Concat(before.Orphans, before.Undecided) {
		switch f.Action {
		case "delete":
			end.Gone, predicted[f.Downstream.String()] = append(end.Gone, f.Downstream), fmt.Sprint(api.OutcomeDeleted, " ", f.Reason)
		case "hold":
			end.Untouched, predicted[f.Downstream.String()] = append(end.Untouched, f.Downstream), fmt.Sprint(api.OutcomeHeld, " ", f.Reason)
		default:
			end.Untouched = append(end.Untouched, f.Downstream)
		}
	}
	differences := func() string {
		done := map[string]string{}
		for _, c := range o.cleanups() {
			for _, d := range c.Status.Downstreams {
				done[d.String()] = fmt.Sprint(d.Outcome, " ", d.Reason)
			}
		}
		return cmp.Diff(predicted, done)
	}
	o.Eventually(differences)
	o.Expect(end)
	if diff := differences(); diff != "" {
		o.Errorf("-audit +serve:\n%s", diff)
	}

	after, rest := o.audit(1), allOrphans()
	delete(rest, "ConfigMap cli-left/plain")
	o.same(rest, after.Orphans)
	if after.Downstreams != before.Downstreams-len(end.Gone) {
		o.Errorf("%d downstreams are left of %d", after.Downstreams, before.Downstreams)
	}
	o.fails([]string{"uninstall", "--wait=0s"}, "gpol-reaper still runs")
	stop()
}

func withoutKyverno(o operator) {
	o.Must(o.StopKyverno(o.Context()))
	kubectl := func(args ...string) string {
		out, _, err := o.Kubectl(o.Context(), args...)
		o.Must(err)
		return out
	}
	kubectl("delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-l", "webhook.kyverno.io/managed-by")
	// What a crash leaves: a finalizer before the delete, one after it, and a request.
	living, dying := scene.ConfigMap("cli-stays", "plain"), scene.ConfigMap("cli-stays", "keyed")
	for _, ref := range []scene.Ref{living, dying} {
		object := o.Get(ref)
		object.SetFinalizers([]string{downstream.Finalizer})
		o.Must(o.Client.Update(o.Context(), object))
	}
	o.Delete(dying)
	for name, labels := range map[string]string{"ours": "app.kubernetes.io/managed-by: gpol-reaper", "theirs": ""} {
		o.Manifest(fmt.Sprintf(`{apiVersion: kyverno.io/v2, kind: UpdateRequest, metadata: {name: %s, namespace: kyverno, labels: {%s}},
  spec: {requestType: cel-generate, policy: plain, rule: "", deleteDownstream: false, resource: {}, context: {}}}`, name, labels))
	}
	kubectl("delete", "crd", "generatingpolicies.policies.kyverno.io")
	o.Eventually(func() string {
		served, _ := o.Kube.Discovery().ServerPreferredResources()
		for _, list := range served {
			if slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == "generatingpolicies" }) {
				return "discovery still has GeneratingPolicy"
			}
		}
		return ""
	})
	o.fails(serve, "install Kyverno")
	o.fails([]string{"audit"}, "install Kyverno")

	o.says(o.run(0, "uninstall").stdout, "Deleted ValidatingWebhookConfiguration", "off ConfigMap cli-stays/plain")
	if object := o.Get(living); object == nil || len(object.GetFinalizers()) > 0 || object.GetLabels()[downstream.ManagedByLabel] != "kyverno" {
		o.Errorf("the downstream should have lost our finalizer and nothing else: %v", object)
	}
	if o.Get(dying) != nil {
		o.Error("a deletion that had begun is still stuck")
	}
	if left := kubectl("get", "updaterequests/ours", "updaterequests/theirs", "validatingwebhookconfigurations/gpol-reaper",
		"-n", "kyverno", "--ignore-not-found", "-o", "name"); left != "updaterequest.kyverno.io/theirs\n" {
		o.Errorf("left: %q", left)
	}
	o.run(0, "uninstall")
}
