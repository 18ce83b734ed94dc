package v1alpha1_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestEveryReasonIsDocumented(t *testing.T) {
	names := func(path, pattern string) []string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var found []string
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			found = append(found, string(match[1]))
		}
		slices.Sort(found)
		return found
	}
	declared := names("reasons.go", `Reason = "(\w+)"`)
	for _, reason := range declared {
		if remedy := v1alpha1.Reason(reason).Remedy(); remedy == "" || strings.Contains(remedy, "](") || strings.Contains(remedy, "|") {
			t.Errorf("the remedy of %s is %q", reason, remedy)
		}
	}
	if diff := cmp.Diff(declared, names("../../../docs/reasons.md", "(?m)^\\| `(\\w+)` \\|")); diff != "" || len(declared) == 0 {
		t.Errorf("docs/reasons.md (-declared +documented):\n%s", diff)
	}
}
