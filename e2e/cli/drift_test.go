package cli_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// marker has a length that three divides, so that its base64 begins that of every password.
const marker = "hushhush-m4rker"

func access(role string, more ...string) scene.Policy {
	objects := append([]string{scene.Binding("'access'", "object.metadata.labels.owner", role)}, more...)
	return scene.Policy{Name: "access", Conditions: []string{"object.metadata.name == 'cli-team'"},
		Generate: "generator.Apply(object.metadata.name, [" + strings.Join(objects, ", ") + "])"}
}

func bindingIn(namespace, name string) scene.Ref {
	return scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: namespace, Name: name}
}

// unheard changes a namespace's labels through /status, which Kyverno does not see.
func (o operator) unheard(namespace, labels string) {
	o.Helper()
	o.Must(o.Drain(o.Context()))
	_, err := o.Kube.CoreV1().Namespaces().Patch(o.Context(), namespace, types.MergePatchType, []byte(`{"metadata": {"labels": `+labels+`}}`), metav1.PatchOptions{}, "status")
	o.Must(err)
}

func (o operator) changes(out printed, want ...string) {
	o.Helper()
	var got []string
	for line := range strings.Lines(out.stdout) {
		if (line[0] == '+' || line[0] == '-') && !strings.HasPrefix(line, "+++") && !strings.HasPrefix(line, "---") {
			got = append(got, strings.Join(strings.Fields(line), " "))
		}
	}
	if !slices.Equal(got, want) {
		o.Errorf("the changed lines are %q, want %q", got, want)
	}
}

// commanded waits until the one record of the repair command's replacements under a policy has ended.
func (o operator) commanded(policy string) {
	o.Helper()
	o.Eventually(func() string {
		all := slices.DeleteFunc(o.cleanups(), func(c api.Cleanup) bool {
			return c.Spec.Evidence != api.Commanded || !c.IsRepair() || c.Spec.Policy.Name != policy
		})
		if len(all) != 1 || all[0].Status.Phase != api.Done || all[0].Status.Reason != api.Replaced || all[0].Spec.ChangedBy == "" {
			return fmt.Sprintf("want one record that is done and names its author, got %+v", all)
		}
		return ""
	})
}

func repairWithoutServer(o operator) {
	policy, scope := access("object.metadata.labels.role"), []string{"--policy", "access"}
	diff, repair := append([]string{"diff"}, scope...), append([]string{"repair", "--yes"}, scope...)
	o.Must(o.Apply(o.Context(), policy.YAML()))
	o.Must(o.WaitPolicy(o.Context(), "", policy.Name))
	team := o.Namespace("team", "owner=ada", "role=admin").Name
	binding := o.Generated(bindingIn(team, "access"))
	o.changes(o.run(0, diff...))

	draft := access("'view'", scene.Object("v1", "ConfigMap", "'welcome'")).YAML()
	o.changes(o.pipe(draft, 1, "diff", "-f", "-"), "- name: admin", "+ name: view",
		"+apiVersion: v1", "+kind: ConfigMap", "+metadata:", "+ name: welcome", "+ namespace: cli-team")
	o.says(o.pipe(draft, 1, "audit", "-f", "-", "--fail-on=drifted").stdout, "1 would drift", "roleRef")

	o.unheard(team, `{"owner": "bob"}`)
	o.says(o.run(0, "audit", "-n", team).stdout, "1 drifted. 0 orphans")
	if found := o.audit(1, "-n", team, "--fail-on=all").Drifted; len(found) != 1 || !slices.Equal(found[0].Fields, []string{"subjects"}) {
		o.Errorf("drifted: %+v", found)
	}
	o.says(o.run(2, "audit", "-n", team, "--fail-on=drifted", "--drift=off").stdout, "Contents were not compared")
	o.pipe(policy.YAML(), 0, "audit", "-f", "-", "--fail-on=drifted")
	o.says(o.run(0, "explain", "ns/"+team).stdout, "RoleBinding cli-team/access has drifted", "Fields: subjects", "gpol-reaper repair")
	out := o.run(1, diff...)
	o.changes(out, "- name: ada", "+ name: bob")
	o.says(out.stdout, "diff -u -N LIVE/rbac.authorization.k8s.io.v1.RoleBinding.cli-team.access MERGED/")
	o.says(o.run(0, repair...).stdout, "1 repaired")
	if o.Get(binding).GetUID() != binding.UID {
		o.Error("an update replaced it")
	}

	o.unheard(team, `{"role": "view"}`)
	o.says(o.run(0, append(repair, "--dry-run")...).stdout, "deleted and generated again", "1 planned")
	o.changes(o.run(1, diff...), "- name: admin", "+ name: view")
	o.says(o.pipe("y\n", 0, "repair", "--policy", "access").stdout, "1 replaced")
	o.changes(o.run(0, diff...))
	o.commanded("access")
}

func (o operator) rotate(n int) {
	o.Helper()
	o.Must(o.Drain(o.Context()))
	// The annotation stands for kubectl's last-applied-configuration. Kyverno follows no label of a clone's source.
	o.Manifest(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: source, namespace: cli-vault, labels: {round: "%[2]d"}, annotations: {applied: %[1]s-%[2]d}},
  data: {password: %[3]s}}`, marker, n, base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s-%d", marker, n))))
}

func (o operator) fetch(url string) string {
	o.Helper()
	request, err := http.NewRequestWithContext(o.Context(), http.MethodGet, url, nil)
	o.Must(err)
	response, err := http.DefaultClient.Do(request)
	o.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if o.Must(err); response.StatusCode != http.StatusOK {
		o.Errorf("%s answered %s", url, response.Status)
	}
	return string(body)
}

// secretStaysSecret has all that a policy builds from a Secret drift, repairs it in each way, and searches every output for the Secret's value.
func secretStaysSecret(o operator) {
	const (
		source = "dyn(resource.Get('v1', 'secrets', 'cli-vault', 'source'))"
		plain  = "string(base64.decode(" + source + ".data.password))"
	)
	derived := func(objects ...string) scene.Policy {
		return scene.Policy{Name: "derived", Conditions: []string{"object.metadata.name == 'cli-app'"}, Generate: "generator.Apply(object.metadata.name, [" + strings.Join(objects, ", ") + "])"}
	}
	settings := func(name, value string, more ...string) string {
		return scene.Object("v1", "ConfigMap", name, append(more, "'data': dyn({'password': dyn("+value+")})")...)
	}
	policy := derived(source, "dyn("+scene.Object("v1", "Secret", "'copy'", "'data': dyn("+source+".data)")+")", "dyn("+settings("'settings'", plain)+")",
		"dyn("+scene.Binding("'reader'", plain, "'view'")+")", "dyn("+settings("'frozen'", plain, "'immutable': dyn(true)")+")")
	// This revision reads no Secret, but the objects that it would change still hold the value.
	draft := derived(settings("'settings'", "'public'"), scene.Binding("'reader'", "'ada'", "'view'")).YAML()
	search := func(where, text string) string {
		o.Helper()
		for _, value := range []string{marker, base64.StdEncoding.EncodeToString([]byte(marker))} {
			if at := strings.Index(text, value); at >= 0 {
				o.Errorf("%s shows the Secret: %s", where, text[max(0, at-200):at+len(value)])
			}
		}
		return text
	}
	run := func(code int, args ...string) string {
		o.Helper()
		out := o.pipe(draft, code, args...)
		return search(strings.Join(args, " "), out.stdout+out.stderr)
	}
	inBothForms := func(code int, args ...string) string {
		o.Helper()
		run(code, append(args, "-o", "json")...)
		return run(code, args...)
	}
	o.Namespace("vault")
	o.rotate(1)
	o.Must(o.Apply(o.Context(), policy.YAML()))
	o.Must(o.WaitPolicy(o.Context(), "", policy.Name))
	app := o.Namespace("app").Name
	frozen := o.Generated(scene.ConfigMap(app, "frozen"))
	holds := func(n int) string {
		if got := o.Get(scene.ConfigMap(app, "frozen")); got == nil || got.Object["data"].(map[string]any)["password"] != fmt.Sprint(marker, "-", n) {
			return fmt.Sprint("the immutable ConfigMap lacks password ", n)
		}
		return ""
	}

	// While a request fails on one object, the updates of its siblings do not last either.
	o.rotate(2)
	o.says(run(1, "repair", "--policy", "derived", "--yes"), "frozen skipped", "would also delete", "fails on an immutable field of ConfigMap frozen", "4 failed, 1 skipped")
	if o.Get(frozen).GetUID() != frozen.UID {
		o.Error("with no gate, it deleted an object that has siblings")
	}

	values := filepath.Join(o.TempDir(), "values.yaml")
	o.Must(os.WriteFile(values, []byte(run(0, "rbac", "-o", "values")), 0o600))
	_, _, err := o.Helm(o.Context(), "upgrade", "gpol-reaper", cluster.Chart(), "--reuse-values", "-f", values)
	o.Must(err)
	o.Must(o.WaitRBAC(o.Context()))
	o.rotate(3)
	reaper, err := o.StartReaper(o.Context(), cluster.ReaperOptions{Args: []string{"--sweep-interval=500ms", "--drift=report", "--log-level=debug"}})
	o.Must(err)
	o.Cleanup(reaper.Kill)
	searchServer := func() {
		o.Helper()
		routes := []string{"/update-requests", "/cleanups", "/orphans", "/drifted", "/policies", "/missing", "/unadopted", "/leftovers"}
		for _, c := range o.cleanups() {
			if c.Spec.Policy.Name == "derived" {
				routes = append(routes, "/cleanups/"+c.Name)
			}
		}
		paths := []string{"/", "/api/v1/overview", "/api/v1/health"}
		for _, route := range routes {
			paths = append(paths, route, "/api/v1"+route)
		}
		for _, path := range paths {
			search(path, o.fetch(reaper.DashboardURL+path))
		}
		search("the metrics", o.fetch(reaper.HTTPURL+"/metrics"))
		search("the log", reaper.Logs())
		stored, _, err := o.Kubectl(o.Context(), "get", "cleanups,events,policyreports", "-A", "-o", "json")
		o.Must(err)
		search("a Cleanup, an Event or a report", stored)
	}
	o.Eventually(func() string {
		reports, _, err := o.Kubectl(o.Context(), "get", "policyreports", "-n", app, "-o", "json")
		if listed := o.fetch(reaper.DashboardURL + "/api/v1/drifted"); !strings.Contains(listed, `"reader"`) || !strings.Contains(reports, "reader") {
			return fmt.Sprint("the dashboard or the reports lack the drift: ", err, listed, reports)
		}
		return ""
	})
	searchServer()
	if found := decode[struct{ Drifted []report.Finding }](o, printed{stdout: run(1, "audit", "-n", app, "--fail-on=drifted", "-o", "json")}).Drifted; len(found) != 5 {
		o.Errorf("want all five drifted, got %+v", found)
	}
	run(0, "audit", "-n", app)
	o.says(inBothForms(1, "audit", "-f", "-", "--fail-on=drifted"), "2 would drift")
	o.says(inBothForms(0, "explain", "ns/"+app), "data.password")
	o.says(inBothForms(0, "explain", "rolebinding/reader", "-n", app), "Fields: subjects")
	o.says(run(1, "diff", "--policy", "derived"), "- password: '*** (before)' + password: '*** (after)'", "v1.Secret.cli-app.source", "- name: '*** (before)'")
	o.says(run(1, "diff", "-f", "-"), "- password: '*** (before)'")
	inBothForms(0, "repair", "--policy", "derived", "--dry-run")
	o.says(run(0, "repair", "--policy", "derived", "--yes", "-o", "json"), `"outcome": "replaced"`)
	run(0, "diff", "--policy", "derived")
	if why := holds(3); why != "" {
		o.Error(why)
	}
	o.commanded("derived")

	_, _, err = o.Kubectl(o.Context(), "annotate", "generatingpolicy/derived", "gpol-reaper.io/drift=repair", "gpol-reaper.io/cleanup=confirm")
	o.Must(err)
	o.rotate(4)
	var held string
	o.Eventually(func() string {
		for _, c := range o.cleanups() {
			if c.Spec.Policy.Name == "derived" && len(c.Releasable()) > 0 {
				held = c.Name
				return ""
			}
		}
		return "no Cleanup holds the immutable ConfigMap"
	})
	o.says(run(1, "repair", "--policy", "derived", "--dry-run"), "gpol-reaper approve "+held)
	o.says(run(0, "approve", held), "ConfigMap cli-app/frozen (ConfirmRequired) has drifted: it is deleted and generated again")
	o.Eventually(func() string { return holds(4) })
	inBothForms(0, "explain", "cm/frozen", "-n", app)
	searchServer()
	o.Must(reaper.Stop())
}
