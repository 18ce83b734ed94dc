package remedies

import (
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestAShellReadsBackEveryWord(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not on PATH")
	}
	words := []string{"plain-1.2/x", "", "two words", "two  spaces", "it's", `"`, "$(echo x)", "`echo x`", "a;b", "*", "~", "{a,b}", `\'`, "a\nb", "\x1b[201~", "\u202e", "é"}
	line := Shell(append([]string{"printf", "%s|"}, words...)...)
	if strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) || r == '`' }) || strings.Contains(line, "  ") {
		t.Errorf("a terminal or a page would change part of %q", line)
	}
	out, err := exec.CommandContext(t.Context(), "bash", "-c", line).Output()
	if diff := cmp.Diff(strings.Join(words, "|")+"|", string(out)); err != nil || diff != "" {
		t.Errorf("%s: %v (-want +got):\n%s", line, err, diff)
	}
}

func TestExplainCommand(t *testing.T) {
	for want, ref := range map[string]v1alpha1.ObjectRef{
		"gpol-reaper explain namespace/a":                                      {APIVersion: "v1", Kind: "Namespace", Name: "a"},
		"gpol-reaper explain 'rolebinding.rbac.authorization.k8s.io/a b' -n c": {APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: "c", Name: "a b"},
		"gpol-reaper explain kubeconfig=/a":                                    {Kind: "--kubeconfig=", Name: "a"},
	} {
		if got := Explain(ref); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
