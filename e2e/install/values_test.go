package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

func template(t *testing.T, values string) (string, error) {
	out, err := exec.CommandContext(t.Context(), cluster.Tool("helm"), "template", release, cluster.Chart(), "--set", values).CombinedOutput()
	return string(out), err
}

// render returns the chart's objects by "Kind/name".
func render(t *testing.T, values string) map[string]*unstructured.Unstructured {
	t.Helper()
	out, err := template(t, values)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	objects, err := cluster.Objects(out)
	if err != nil {
		t.Fatal(err)
	}
	byName := map[string]*unstructured.Unstructured{}
	for _, object := range objects {
		byName[object.GetKind()+"/"+object.GetName()] = object
	}
	return byName
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for value, name := range map[string]string{
		"replica=3":     "replica",
		"mode=observer": "mode",
		"gate=true":     "gate",
		"drift=true":    "drift",
		"delay=-1m":     "delay",
		"kyvernoServiceAccount=system:serviceaccount:a:b": "kyvernoServiceAccount",
		"sweepInterval=5":             "sweepInterval",
		"webhook.url=http://a":        "url",
		"rbac.rules[0].verbs={get}":   "apiGroups",
		"certManager.enabled=perhaps": "enabled",
	} {
		if out, err := template(t, value); err == nil || !strings.Contains(out, name) {
			t.Errorf("--set %s: got %v, want an error that names %s:\n%.300s", value, err, name, out)
		}
	}
}

func TestValuesAddAndRemoveObjects(t *testing.T) {
	defaults := render(t, "replicas=2")
	for values, want := range map[string][]string{
		"serviceMonitor.enabled=true":       {"+ServiceMonitor/gpol-reaper"},
		"dashboard.expose=true":             {"+Service/gpol-reaper-dashboard"},
		"podDisruptionBudget.enabled=false": {"-PodDisruptionBudget/gpol-reaper"},
		"webhook.type=mutating":             {"+MutatingWebhookConfiguration/gpol-reaper", "-ValidatingWebhookConfiguration/gpol-reaper"},
		"certManager.issuerRef.name=ours":   {"-Certificate/gpol-reaper-ca", "-Issuer/gpol-reaper", "-Issuer/gpol-reaper-root"},
		"certManager.enabled=false":         {"-Certificate/gpol-reaper", "-Certificate/gpol-reaper-ca", "-Issuer/gpol-reaper", "-Issuer/gpol-reaper-root"},
	} {
		objects := render(t, values)
		var got []string
		for name := range objects {
			if defaults[name] == nil {
				got = append(got, "+"+name)
			}
		}
		for name := range defaults {
			if objects[name] == nil {
				got = append(got, "-"+name)
			}
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("--set %s (-want +got):\n%s", values, diff)
		}
	}
}

func TestValuesReachTheServer(t *testing.T) {
	for value, flag := range map[string]string{
		"gate=recreation":            "--gate=recreation",
		"gate=off":                   "--gate=off",
		"gate=false":                 "--gate=off", // As a values file reads a bare off.
		"replicas=2":                 "--drift=repair",
		"drift=report":               "--drift=report",
		"drift=off":                  "--drift=off",
		"drift=false":                "--drift=off",
		"delay=10m":                  "--delay=10m",
		"kyvernoServiceAccount=ours": "--kyverno-service-account=ours",
	} {
		if out, err := template(t, value); err != nil || !strings.Contains(out, " - "+flag+"\n") {
			t.Errorf("--set %s does not give %s: %v", value, flag, err)
		}
	}
}

// An upgrade with --reuse-values from an older chart has no such value, which must not read as off.
func TestNoDriftValueLeavesTheServersDefault(t *testing.T) {
	if out, err := template(t, "drift=null"); err != nil || strings.Contains(out, "--drift") {
		t.Errorf("--set drift=null passes --drift, or fails: %v", err)
	}
}

// An upgrade with --reuse-values carries the default of an older chart along.
func TestKyvernosAccountIsReadUnlessItWasChosen(t *testing.T) {
	for _, value := range []string{"replicas=2", "kyvernoServiceAccount=kyverno-background-controller", "kyvernoServiceAccount=null"} {
		if out, err := template(t, value); err != nil || strings.Contains(out, "--kyverno-service-account") {
			t.Errorf("--set %s passes --kyverno-service-account, or fails: %v", value, err)
		}
	}
}

// Both files use {{ }} themselves, which Helm must leave alone.
func TestMonitoringFilesArriveUnchanged(t *testing.T) {
	objects := render(t, "prometheusRule.enabled=true,grafanaDashboard.enabled=true")
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(cluster.Chart(), "files", name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	var alerts any
	if err := yaml.Unmarshal([]byte(read("alerts.yaml")), &alerts); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(alerts, objects["PrometheusRule/gpol-reaper"].Object["spec"]); diff != "" {
		t.Errorf("alert rules (-file +chart):\n%s", diff)
	}
	dashboard, _, _ := unstructured.NestedString(objects["ConfigMap/gpol-reaper-grafana-dashboard"].Object, "data", "gpol-reaper.json")
	if diff := cmp.Diff(read("grafana-dashboard.json"), dashboard); diff != "" {
		t.Errorf("Grafana dashboard (-file +chart):\n%s", diff)
	}
}
