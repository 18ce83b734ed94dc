package cli

import (
	"strings"
	"testing"
)

func TestCheckWarnsOfWhatKyvernoOverwrites(t *testing.T) {
	random := strings.Replace(quota, `{"name": "quota"})`, `{"name": "quota"}), "spec": dyn({"p": random("[a-z]{8}")})`, 1)
	loose := strings.NewReplacer("enabled: true", "enabled: false")
	for policy, warning := range map[string]string{
		quota:                 "",
		random:                "a new value in each hourly pass and on each update",
		loose.Replace(quota):  "renders its objects again",
		loose.Replace(random): "random() gives a new value",
		strings.Replace(loose.Replace(random), "CREATE, UPDATE", "CREATE", 1): "",
	} {
		o := run(t, policy, "check", "-")
		if o.code != exitOK || !strings.Contains(o.stdout, warning) || strings.Contains(o.stdout, "warning:") != (warning != "") {
			t.Errorf("want exit code 0 and the warning %q, got %+v", warning, o)
		}
	}
	if o := run(t, strings.Replace(random, "name: quota\n", "name: quota\n  annotations: {gpol-reaper.io/drift: report}\n", 1), "check", "--strict", "-"); o.code != exitOK {
		t.Errorf("--strict objects to a warning, or to a known annotation: %+v", o)
	}
}

func TestRBACLetsLookupsBeWatched(t *testing.T) {
	policy := strings.Replace(quota, `{"name": "quota"})`, `{"name": resource.Get("v1", "secrets", "a", "b").metadata.name})`, 1)
	if o := run(t, policy, "rbac", "-f", "-"); !strings.Contains(strings.Join(strings.Fields(o.stdout), " "), "- secrets verbs: - get - list - watch") {
		t.Errorf("got %+v", o)
	}
}
