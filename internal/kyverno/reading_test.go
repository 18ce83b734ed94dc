package kyverno

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var beside = Options{Namespace: "kyverno", OwnNamespace: "gpol-reaper"}

func running(deployments ...*appsv1.Deployment) observed {
	seen := observed{controllers: listing[controller]{items: map[string]controller{}}}
	for i, d := range deployments {
		seen.controllers.items[fmt.Sprint(i)] = controllerOf(d, nil)
	}
	return seen
}

func forbidden() observed {
	err := apierrors.NewForbidden(schema.GroupResource{}, "", nil)
	return observed{listing[controller]{err: err}, listing[config]{err: err}, listing[Toggle]{err: err}}
}

func TestExceptionsCountWhereKyvernoMayHonourThem(t *testing.T) {
	with := func(args string) *appsv1.Deployment { return deployment(t, background, "{args: ["+args+"]}") }
	const on, inA = "--enablePolicyException", "--enablePolicyException, --exceptionNamespace=a"
	for name, c := range map[string]struct {
		seen      observed
		overrides Overrides
		a, b      bool
	}{
		"by default":            {running(with("")), Overrides{}, false, false},
		"a namespace alone":     {running(with("--exceptionNamespace=a")), Overrides{}, false, false},
		"with no namespace":     {running(with(on)), Overrides{}, true, true},
		"in any":                {running(with(on + ", '--exceptionNamespace=*'")), Overrides{}, true, true},
		"in one":                {running(with(inA)), Overrides{}, true, false},
		"at admission alone":    {running(with(""), deployment(t, admission, "{args: ["+on+"]}")), Overrides{}, false, false},
		"controllers disagree":  {running(with(""), with(inA)), Overrides{}, true, true},
		"no Deployment":         {running(), Overrides{}, true, true},
		"forbidden":             {forbidden(), Overrides{}, true, true},
		"forbidden, but told":   {forbidden(), Overrides{Exceptions: Off}, false, false},
		"told of the namespace": {forbidden(), Overrides{ExceptionNamespace: "b"}, false, true},
		"overridden":            {running(with(inA)), Overrides{ExceptionNamespace: AnyNamespace}, true, true},
	} {
		if got := (Options{Overrides: c.overrides}).read(c.seen).Exceptions; got.Honours("a") != c.a || got.Honours("b") != c.b {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestVersionAndWarnings(t *testing.T) {
	for _, c := range []struct {
		background, admission, args, own string
		scopes, inPlace                  bool
		warning                          string
	}{
		{"v1.19.1", "v1.19.1", "", "", true, true, ""},
		{"v1.20.9", "latest", "", "", true, true, ""},
		{"v1.21.0", "v1.21.0", "", "", true, true, "1.21.0 is newer than 1.20"},
		{"v1.19.1", "v1.18.2", "", "", false, false, "1.18.2 updates a downstream by deleting it"},
		{"v1.19.0", "v1.19.1", "", "", true, false, "1.19.0 updates a downstream by deleting it"},
		{"v1.19", "v1.19.1", "", "", true, true, "1.19 is taken to be 1.19.1 or later"},
		{"v1.18", "v1.18", "", "", false, false, "that needs 1.19.1 or later"},
		{"v1.20", "v1.20", "", "", true, true, ""},
		{"v1.19.1-rc.1", "v1.19.1", "", "", false, false, "pass --kyverno-version"},
		{"latest", "v1.19.1", "", "", false, false, "pass --kyverno-version"},
		{"v1.19.1", "v1.19.1", "--protectManagedResources=true", "gpol-reaper", true, true, "only through UpdateRequests"},
		{"v1.19.1", "v1.19.1", "--protectManagedResources=true", "kyverno", true, true, ""},
	} {
		r := Options{Namespace: "kyverno", OwnNamespace: c.own}.read(running(
			deployment(t, background, "{image: 'b:"+c.background+"'}"), deployment(t, admission, "{image: 'a:"+c.admission+"', args: ["+c.args+"]}")))
		got := strings.Join(r.Report.Warnings, " ")
		if r.ScopesByTrigger() != c.scopes || r.UpdatesInPlace() != c.inPlace || !strings.Contains(got, c.warning) || (got == "") != (c.warning == "") {
			t.Errorf("%+v: got %s, %q", c, r.Version, got)
		}
	}
}

func TestTheBackgroundUserIsTheDeployments(t *testing.T) {
	as := func(of component, account string) *appsv1.Deployment {
		d := deployment(t, of, "{image: 'b:v1.19.1'}")
		d.Spec.Template.Spec.ServiceAccountName = account
		return d
	}
	rolling := func(last *controller) observed {
		d := as(background, "new")
		d.Status = appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 1}
		return observed{controllers: listing[controller]{items: map[string]controller{"": controllerOf(d, last)}}}
	}
	for name, c := range map[string]struct {
		seen       observed
		flag, want string
		warns      bool
	}{
		"renamed":                 {running(as(admission, "other"), as(background, "mine")), "", "mine", false},
		"not named":               {running(as(background, "")), "", "default", false},
		"forbidden":               {forbidden(), "", defaultAccount, false},
		"forbidden, but told":     {forbidden(), "told", "told", false},
		"told the same":           {running(as(background, "mine")), "mine", "mine", false},
		"told otherwise":          {running(as(background, "mine")), "told", "told", true},
		"in a rollout":            {rolling(new(controllerOf(as(background, "old"), nil))), "", "old", false},
		"first seen in a rollout": {rolling(nil), "", "new", false},
	} {
		r := Options{Namespace: "policy", Overrides: Overrides{Account: c.flag}}.read(c.seen)
		warnings := strings.Join(r.Report.Warnings, " ")
		if r.BackgroundUser != "system:serviceaccount:policy:"+c.want || strings.Contains(warnings, AccountFlag) != c.warns {
			t.Errorf("%s: got %s, %q", name, r.BackgroundUser, warnings)
		}
	}
}

func TestTheConfigMapIsTheOneThatKyvernoNames(t *testing.T) {
	seen := running(deployment(t, background, "{env: [{name: INIT_CONFIG, value: mine}]}"))
	read := func(name, webhooks string) Settings {
		seen.configs.items = map[string]config{name: configOf(&corev1.ConfigMap{Data: map[string]string{
			"resourceFilters": "[*,a,*]", "webhooks": webhooks, "matchConditions": `[{"name": "n", "expression": "true"}]`,
		}}, nil)}
		return beside.read(seen).Settings
	}
	const selector = `{"namespaceSelector": {"matchLabels": {"k": "v"}}`
	if s := read("kyverno", selector+"}"); s.ResourceFilters != nil || s.WebhookNamespaceSelector != nil || s.WebhookMatchConditions != nil {
		t.Errorf("it read another ConfigMap: %+v", s)
	}
	if s := read("mine", selector+"}"); !s.Filters(namespaceKind, "", "a") || s.WebhookNamespaceSelector == nil || s.WebhookObjectSelector != nil || len(s.WebhookMatchConditions) != 1 {
		t.Errorf("got %+v", s)
	}
	if s := read("mine", selector+`, "objectSelector": 1}`); s.WebhookNamespaceSelector != nil {
		t.Errorf("it kept half of a key that Kyverno drops: %+v", s)
	}
}

func TestTheLogHasOnlyWhatChanged(t *testing.T) {
	logged := func(now, last *Reading) string {
		var out strings.Builder
		now.Log(slog.New(slog.NewTextHandler(&out, nil)), last)
		return out.String()
	}
	first := beside.read(forbidden())
	if got := logged(first, nil); strings.Count(got, "is forbidden") != len(first.Report.Settings) || strings.Count(got, "WARN") != 1 {
		t.Errorf("at the start:\n%s", got)
	}
	seen := forbidden()
	seen.protection = listing[Toggle]{items: map[string]Toggle{webhookConfiguration: On}}
	if got := logged(beside.read(seen), first); strings.Count(got, "\n") != 1 || !strings.Contains(got, "setting=labelProtection value=on") {
		t.Errorf("after a change:\n%s", got)
	}
}
