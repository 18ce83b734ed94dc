package cli

import (
	"strings"
	"testing"
)

func TestStrictFailsOnWhatCompilesAndIsLikelyAMistake(t *testing.T) {
	annotated := func(entry string) string {
		return strings.Replace(quota, "  name: quota\n", "  name: quota\n  annotations: {"+entry+"}\n", 1)
	}
	for objection, text := range map[string]string{
		"never cleaned":        strings.Replace(quota, "enabled: true", "enabled: false", 1),
		"is not valid":         annotated("gpol-reaper.io/cleanup: confrim"),
		"must be auto or off":  annotated("gpol-reaper.io/backfill: always"),
		"is none of":           annotated("gpol-reaper.io/clean-up: confirm"),
		"name is also used in": quota + "---\n" + quota,
	} {
		if plain, strict := run(t, text, "check", "-"), run(t, text, "check", "--strict", "-"); plain.code != exitOK || strict.code != exitFound || !strings.Contains(strict.stdout, objection) {
			t.Errorf("%s: got %+v, and with --strict %+v", objection, plain, strict)
		}
	}
	if got := run(t, annotated("gpol-reaper.io/backfill: auto"), "check", "--strict", "-"); got.code != exitOK {
		t.Errorf("a sound policy gets %+v", got)
	}
}

func TestRBACOfFilesNeedsNoCluster(t *testing.T) {
	got := run(t, quota, "rbac", "-f", "-")
	if words := strings.Join(strings.Fields(got.stdout), " "); got.code != exitOK ||
		!strings.Contains(words, "- namespaces verbs: - get - list - watch - apiGroups") || !strings.Contains(words, "- resourcequotas verbs: - get - list - watch - delete") {
		t.Errorf("got %+v", got)
	}
}
