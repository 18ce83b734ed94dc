package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/input"
)

const (
	quota = `apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: quota
spec:
  evaluation:
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  generate:
    - expression: |
        generator.Apply(object.metadata.name,
          [{"apiVersion": dyn("v1"), "kind": dyn("ResourceQuota"), "metadata": dyn({"name": "quota"})}])
`
	other = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n"
)

var disk = strings.NewReplacer("quota", "disk", "ResourceQuota", "PersistentVolumeClaim").Replace(quota)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func cleanings(t *testing.T, o outcome) (found []string) {
	t.Helper()
	var result checkResult
	if err := json.Unmarshal([]byte(o.stdout), &result); err != nil || o.code != exitOK {
		t.Fatalf("%v: %+v", err, o)
	}
	for _, p := range result.Policies {
		found = append(found, p.Policy.String()+" "+string(p.Cleaning))
	}
	return found
}

func TestCheckReadsFilesAsPeopleSaveThem(t *testing.T) {
	plain := quota + "---\n" + other + "---\n" + disk
	a, b := string(must(yaml.YAMLToJSON([]byte(quota)))), string(must(yaml.YAMLToJSON([]byte(disk))))
	list := `{"apiVersion": "v1", "kind": "List", "items": [` + a + ",\n\t" + b + `]}`
	for name, text := range map[string]string{
		"plain":            plain,
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(plain, "\n", "\r"),
		"BOM":              "\ufeff---\n" + plain,
		"UTF-16":           must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)),
		"no final newline": strings.TrimSpace(plain),
		"empty documents":  "# Ours\n---\n---\n" + quota + "--- # next\n# nothing\n---\n" + disk + "---\n",
		"List":             list,
		"List with a BOM":  "\ufeff" + list,
		"List in YAML":     string(must(yaml.JSONToYAML([]byte(list)))),
		"typed List":       strings.Replace(list, `"List"`, `"GeneratingPolicyList"`, 1),
		"JSON stream":      a + "\n" + b,
		"JSON array":       "[" + a + "," + b + "]",
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff([]string{"quota automatic", "disk on-approval"}, cleanings(t, run(t, text, "check", "-o", "json", "-"))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestCheckWalksFolders(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": quota, "deep/er/b.YML": disk, "other.yaml": other, "README.md": "a: b: c", ".git/c.yaml": "a: b: c",
	} {
		path := filepath.Join(dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, []byte(text), 0o600))
	}
	o := run(t, "", "check", "-o", "json", "--hold-kinds=ResourceQuota", dir, filepath.Join(dir, "other.yaml"))
	if diff := cmp.Diff([]string{"quota on-approval", "disk automatic"}, cleanings(t, o)); diff != "" {
		t.Error(diff)
	}
	if !strings.Contains(o.stderr, "no generating policy in "+filepath.Join(dir, "other.yaml")) {
		t.Errorf("a named file with no policy passed in silence: %q", o.stderr)
	}
	run(t, "", "check", filepath.Join(dir, "absent.yaml")).refused(t, "absent.yaml: no such file")
}

func TestCheckNamesTheFileThePolicyAndTheField(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"generator.Apply(", "generator.Aply(", "policy quota: spec.generate[0].expression: line 1"},
		{"synchronize:", "synchronise:", `policy quota: unknown field "spec.evaluation.synchronise"`},
		{"enabled: true", "enabled: 'true'", "policy quota: spec.evaluation.synchronize.enabled: must be true or false"},
		{"  name: quota", "  name: quota\n  annotations: {gpol-reaper.io/cleanup: off}", "policy quota: metadata.annotations: must be a string (put it in quotes)"},
		{"name: quota", `name: "a\e[2J\nb"`, `policy a\x1b[2J b: metadata.name: must be`},
	} {
		o := run(t, disk+"---\n"+strings.Replace(quota, c.from, c.to, 1), "check", "-")
		if o.code != exitFound || !strings.Contains(o.stdout, "standard input: "+c.want) || !strings.Contains(o.stdout, "1 compiled, 1 did not") || strings.Contains(o.stdout, "\x1b") {
			t.Errorf("want %q, got exit code %d and\n%s", c.want, o.code, o.stdout)
		}
	}
}

func TestCheckRefusesWhatItCannotRead(t *testing.T) {
	edited := func(from, to string) string { return disk + "---\n" + strings.Replace(quota, from, to, 1) }
	for name, c := range map[string]struct{ text, want string }{
		"empty":         {"", "there is no GeneratingPolicy"},
		"other kinds":   {other, "there is no GeneratingPolicy"},
		"prose":         {"hello", "there is no GeneratingPolicy"},
		"tab":           {edited("  name", "\tname"), "standard input: document 2: error converting YAML to JSON: yaml: line 4"},
		"cut short":     {`{"kind": "List", "items": [`, "standard input: document 1"},
		"misspelt kind": {edited("GeneratingPolicy", "GeneratePolicy"), `policy quota: kind: must be GeneratingPolicy or NamespacedGeneratingPolicy, not "GeneratePolicy"`},
		"no kind":       {edited("kind: GeneratingPolicy\n", ""), "policy quota: kind: must be"},
		"lower case":    {disk + "---\nkind: generatingpolicy", `not "generatingpolicy"`},
		"wrong group":   {edited("policies.kyverno.io", "kyverno.io"), "policy quota: apiVersion: must be one of policies.kyverno.io/v1,"},
		"too large":     {quota + strings.Repeat("#", input.MaxSize), "larger than the limit of 16 MiB"},
	} {
		t.Run(name, func(t *testing.T) { run(t, c.text, "check", "-").refused(t, c.want) })
	}
}

const renderIt = "unrendered Helm template: render it first, with `helm template`"

func TestCheckSaysToRenderATemplateThatIsNotYAML(t *testing.T) {
	edited := func(from, to string) string { return strings.Replace(quota, from, to, 1) }
	for name, c := range map[string]struct{ text, line string }{
		"at the start":     {"{{- if .Values.enabled }}\n" + quota + "{{- end }}\n", "1"},
		"a comment":        {"{{/* Ours */}}\n" + quota, "1"},
		"a value":          {edited("name: quota", "name: {{ .Values.x }}"), "4"},
		"part of a value":  {edited("name: quota", "name: {{ $team }}-quota"), "4"},
		"in a list":        {edited(`[""]`, "[{{ .group }}]"), "10"},
		"a line":           {edited("spec:", "  {{- include \"labels\" . | nindent 2 }}\nspec:"), "5"},
		"quotes in quotes": {edited("name: quota", `name: "{{ include "name" . }}"`), "4"},
		"the apiVersion":   {edited("kyverno.io/v1", "kyverno.io/{{ .Values.api }}"), "1"},
		"a later document": {strings.ReplaceAll(other+"---\n{{ range .Values.teams }}\n"+quota+"{{ end }}", "\n", "\r"), "5"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, c.text, "check", "-").refused(t, "standard input: line "+c.line+" has {{ and looks like an "+renderIt)
		})
	}
}

func TestCheckSaysToRenderATemplateThatIsYAML(t *testing.T) {
	for from, to := range map[string]string{
		"name: quota":          "name: quota-{{ $team }}",
		"enabled: true":        `enabled: "{{ .Values.sync }}"`,
		"object.metadata.name": "{{ .Values.namespace | quote }}",
	} {
		if o := run(t, strings.Replace(quota, from, to, 1), "check", "-"); o.code != exitFound || !strings.Contains(o.stdout, renderIt) {
			t.Errorf("%s: got %+v", to, o)
		}
	}
}

func TestCheckLeavesBracesInStringsAlone(t *testing.T) {
	alert := strings.Replace(quota, `{"name": "quota"}`, `{"name": "quota", "generateName": "{{ $labels.pod }}"}`, 1)
	helm := strings.Replace(quota, "spec:", "  annotations:\n    a: '{{ .Values.x }}'\n    b: |\n      {{- end }}\nspec:", 1)
	for _, text := range []string{alert, helm} {
		if diff := cmp.Diff([]string{"quota automatic"}, cleanings(t, run(t, text, "check", "-o", "json", "-"))); diff != "" {
			t.Error(diff)
		}
	}
	for from, to := range map[string]string{"  name": "\tname", "Apply(": "Aply("} {
		if o := run(t, strings.Replace(alert, from, to, 1), "check", "-"); o.code == exitOK || strings.Contains(o.stdout+o.stderr, "Helm") {
			t.Errorf("%q is a mistake, and not Helm's: got %+v", to, o)
		}
	}
}
