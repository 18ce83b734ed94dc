package cel_test

import (
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

const (
	yes       = "object.metadata.labels['k'] == 'on'"
	no        = "object.metadata.labels['k'] == 'off'"
	missing   = "object.metadata.labels['gone'] == 'on'"
	forbidden = "dyn(resource.Get('v1', 'configmaps', 'team', 'forbidden')) != null"
	byRequest = "request.userInfo.username == 'root'"
	runaway   = "lists.range(3000).all(a, lists.range(3000).all(b, a + b >= 0))"
)

func summary(v cel.Verdict) string {
	if v.Result == cel.Unknown {
		return string(v.Cause)
	}
	return v.Result.String()
}

func TestConditions(t *testing.T) {
	for want, cases := range map[string][][]string{
		"match": {
			{}, {yes},
			{"object.metadata.labels[?'k'].orValue('') == 'on'"},
			{"object.metadata.labels.orValue({})['k'] == 'on'"},
			{"object.metadata.labels[?'k'].orValue(object.gone) == 'on'"},
			{"request.name == 'app' && request.namespace == 'team' && request.kind.kind == 'ServiceAccount' && request.resource.resource == 'serviceaccounts'"},
			{"namespaceObject.metadata.labels['tier'] == 'gold'"},
			{"dyn(resource.Get('v1', 'configmaps', 'team', 'absent')) == null"},
			{"resource.get(resource.toGVR('v1', 'ConfigMap'), 'team', 'source').data.value == 'hunter2'"},
			{byRequest + " || " + yes},
			{"size(exceptions.allowedImages) == 0"},
		},
		"no match": {
			{no}, {yes, no}, {missing, no}, {byRequest, no}, {forbidden, no}, {"1 / 0 == 1", no},
			{byRequest + " && " + no},
		},
		"MissingKey": {
			{missing}, {yes, missing}, {byRequest, missing},
			{"object.metadata.annotations['a'] == 'b'"},
			{"object.metadata.labels.gone == 'on'"},
			{"has(object.spec.x)"},
			{"request.object.metadata.labels.gone == 'on'"},
			{"namespaceObject.metadata.labels['gone'] == 'on'"},
			{"object.secrets.exists(s, s.gone == 'x')"},
			{"['gone'].all(k, object.metadata.labels[k] == 'on')"},
			{"object.metadata.?annotations.orValue({})['a'] == 'b'"},
			{"object.metadata.gone.orValue('x') == 'x'"},
		},
		"Failed": {
			{"1 / 0 == 1"},
			{"{'a': true}[object.metadata.name] == true"},
			{"resource.Get('v1', 'configmaps', 'team', 'source').data.gone == 'x'"},
			{"dyn(resource.List('v1', 'configmaps', 'team').items).exists(object, object.gone == 'x')"},
		},
		"Unrepeatable": {
			{byRequest}, {byRequest + " || " + no}, {missing + " || " + byRequest},
			{"request.operation == 'CREATE'"}, {"oldObject == null"}, {"has(request.oldObject)"},
			{"request.?userInfo.?username.orValue('') == 'x'"}, {"oldObject.?metadata.hasValue()"},
			{"random('[a-z]') == 'a'"}, {"random() == 'a'"}, {"time.now() > timestamp('2000-01-01T00:00:00Z')"},
			{"http.Get('http://127.0.0.1:1') != null"}, {"globalContext.Get('a', 'b') != null"}, {"image.GetMetadata('a') != null"},
			{"dyn(resource.Post('v1', 'configmaps', 'team', {})) != null"},
			{"dyn(resource.Get('v1', 'services/proxy', 'team', 'source')) != null"},
		},
		"LookupFailed": {
			{forbidden}, {forbidden + " || true"}, {forbidden + " && false"}, {missing, forbidden},
			{"['forbidden', 'source'].exists(n, dyn(resource.Get('v1', 'configmaps', 'team', n)) != null)"},
			{forbidden, "dyn(resource.Get('v1', 'configmaps', 'team', 'absent')) != null"},
		},
		"OverLimit": {{runaway}},
	} {
		for _, conditions := range cases {
			p := source{conditions: conditions}.mustCompile(t)
			if v := p.Match(t.Context(), account(t), &world{}); summary(v) != want || v.String() == "" {
				t.Errorf("%q: got %s (%s), want %s", conditions, summary(v), v, want)
			}
		}
	}
}

func TestConstraints(t *testing.T) {
	rule := func(field, fields string) string {
		return field + `: [{apiGroups: [""], ` + fields + `}], `
	}
	const accounts = "apiVersions: [v1], resources: [serviceaccounts], "
	for _, c := range []struct{ constraints, want string }{
		{"objectSelector: {matchLabels: {k: 'on'}}", "match"},
		{"objectSelector: {matchLabels: {k: 'off'}}", "no match"},
		{"namespaceSelector: {matchLabels: {tier: gold}}", "match"},
		{"namespaceSelector: {matchLabels: {k: 'on'}}", "no match"},
		{rule("resourceRules", accounts+"operations: [DELETE]"), "match"},
		{rule("resourceRules", accounts+"operations: [CREATE], resourceNames: [app]"), "match"},
		{rule("resourceRules", accounts+"operations: [CREATE], resourceNames: [other]"), "no match"},
		{rule("resourceRules", accounts+"operations: [CREATE], scope: Cluster"), "no match"},
		{rule("resourceRules", "apiVersions: ['*'], resources: ['*'], operations: ['*']"), "match"},
		{rule("resourceRules", "apiVersions: [v1], resources: [pods], operations: ['*']"), "no match"},
		{rule("resourceRules", "apiVersions: [v1], resources: [serviceaccounts/status], operations: ['*']"), "match"},
		{rule("resourceRules", "apiVersions: [v1], resources: [serviceaccounts/token], operations: ['*']"), "Unreadable"},
		{rule("resourceRules", "apiVersions: [v2], resources: [serviceaccounts], operations: ['*']"), "Unreadable"},
		{rule("excludeResourceRules", accounts+"operations: ['*'], resourceNames: [app]"), "no match"},
		{rule("excludeResourceRules", accounts+"operations: [CREATE, UPDATE]"), "no match"},
		{rule("excludeResourceRules", accounts+"operations: ['*'], resourceNames: [other]"), "match"},
		// Kyverno still generates on CREATE, so the downstream is wanted.
		{rule("excludeResourceRules", accounts+"operations: [UPDATE]"), "match"},
	} {
		if v := (source{constraints: c.constraints}).mustCompile(t).Match(t.Context(), account(t), nil); summary(v) != c.want {
			t.Errorf("%s: got %s (%s), want %s", c.constraints, summary(v), v, c.want)
		}
	}
}

func TestNamespaceTriggerReadsItself(t *testing.T) {
	p := source{
		constraints: `resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}], namespaceSelector: {matchLabels: {k: 'on'}}`,
		conditions:  []string{"namespaceObject.metadata.name == 'team' && request.namespace == 'team'"},
	}.mustCompile(t)
	for labels, want := range map[string]cel.Result{"{k: 'on'}": cel.Match, "{}": cel.NoMatch} {
		trigger := cel.Trigger{
			Object:   parse(t, "{apiVersion: v1, kind: Namespace, metadata: {name: team, labels: "+labels+"}}"),
			Resource: corev1.SchemeGroupVersion.WithResource("namespaces"),
		}
		if v := p.Match(t.Context(), trigger, nil); v.Result != want {
			t.Errorf("labels %s: got %s, want %s", labels, v, want)
		}
	}
}

func TestUnknownNamespaceIsNotAnEmptyOne(t *testing.T) {
	trigger := account(t)
	trigger.Namespace = nil
	for _, s := range []source{
		{constraints: "namespaceSelector: {matchLabels: {tier: gold}}"},
		{conditions: []string{"has(namespaceObject.metadata.labels)"}},
	} {
		if v := s.mustCompile(t).Match(t.Context(), trigger, &world{}); v.Cause != cel.LookupFailed {
			t.Errorf("%+v: got %s", s, v)
		}
	}
}

func TestExceptions(t *testing.T) {
	for exception, want := range map[string]string{
		yes: "Excepted", no: "no match", missing: "Excepted", "not CEL": "Excepted",
		"dyn(resource.Get('v1', 'secrets', 'kube-system', 'absent')) != null": "Excepted",
	} {
		w := &world{}
		v := source{conditions: []string{no}, exceptions: []string{exception}}.mustCompile(t).Match(t.Context(), account(t), w)
		if summary(v) != want || len(w.reads) > 0 {
			t.Errorf("%s: got %s after reading %v, want %s and no reads", exception, v, w.reads, want)
		}
	}
}

func TestNamespacedPolicyIsConfined(t *testing.T) {
	for condition, want := range map[string]string{
		"dyn(resource.Get('v1', 'secrets', 'source')) != null":                "match",
		"dyn(resource.Get('v1', 'secrets', 'team', 'source')) != null":        "match",
		"size(resource.List('v1', 'secrets').items) == 1":                     "match",
		"dyn(resource.Get('v1', 'secrets', 'kube-system', 'source')) != null": "LookupFailed",
		"size(resource.List('v1', 'secrets', '').items) == 1":                 "LookupFailed",
	} {
		w := &world{}
		v := source{namespace: "team", conditions: []string{condition}}.mustCompile(t).Match(t.Context(), account(t), w)
		outside := slices.ContainsFunc(w.reads, func(r string) bool { return !strings.HasPrefix(r, "team/") })
		if summary(v) != want || outside {
			t.Errorf("%s: got %s after reading %v, want %s", condition, v, w.reads, want)
		}
	}
	if v := (source{namespace: "other"}).mustCompile(t).Match(t.Context(), account(t), nil); v.Result != cel.NoMatch {
		t.Errorf("a trigger in another namespace: got %s", v)
	}
}

func TestErrorsNeverQuoteASecret(t *testing.T) {
	leak := func(resource string) string {
		condition := "{'a': true}[resource.Get('v1', '" + resource + "', 'team', 'source').data.value] == true"
		p := source{conditions: []string{condition}, generate: condition}.mustCompile(t)
		return p.Match(t.Context(), account(t), &world{}).String() + p.Wanted(t.Context(), account(t), &world{}).Detail
	}
	if text := leak("configmaps"); strings.Count(text, "hunter2") != 2 {
		t.Errorf("a ConfigMap's value should help the reader: %s", text)
	}
	if text := leak("secrets"); strings.Contains(text, "hunter2") {
		t.Errorf("a Secret's value leaked: %s", text)
	}
}

func TestRunawayConditionRests(t *testing.T) {
	p := source{conditions: []string{runaway}}.mustCompile(t)
	var v cel.Verdict
	for range 4 {
		v = p.Match(t.Context(), account(t), nil)
	}
	if v.Cause != cel.OverLimit || !strings.Contains(v.Detail, "resting") {
		t.Errorf("got %s", v)
	}
}

func TestExplainJudgesEveryClauseInOrder(t *testing.T) {
	p := source{constraints: "objectSelector: {matchLabels: {k: 'off'}}", conditions: []string{forbidden, no, yes}}.mustCompile(t)
	var got []string
	for _, v := range p.Explain(t.Context(), account(t), &world{}) {
		got = append(got, summary(v))
	}
	if want := []string{"match", "no match", "LookupFailed", "no match", "match"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWildcardOperationDoesNotGenerateOnDelete(t *testing.T) {
	p := source{constraints: `resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ['*'], resources: [serviceaccounts]}]`}.mustCompile(t)
	resource := account(t).Resource.GroupResource()
	if !p.GeneratesOn(admissionregistrationv1.Update, resource) || p.GeneratesOn(admissionregistrationv1.Delete, resource) {
		t.Error("* should generate on UPDATE and not on DELETE")
	}
}
