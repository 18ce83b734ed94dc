package remedies

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "write docs/reasons.md")

const preface = "# Reasons\n\n<!-- Written by `go test ./internal/remedies -update`. -->\n\n```sh\ngpol-reaper explain rolebinding/contractors -n blog\n```\n\n" +
	"This gives one of the reasons below, as do `audit`, the dashboard and a Cleanup's `status.reason`. The commands and the dashboard print the remedy too,\n" +
	"with your own names in place of the words in capitals, so that you can copy it. In JSON, a finding has it in `remedy` and in `steps`.\n"

// manual is the text of docs/reasons.md.
func manual() string {
	var page strings.Builder
	page.WriteString(preface)
	for _, s := range table {
		fmt.Fprintf(&page, "\n## %s\n\n", s.title)
		if s.intro != "" {
			fmt.Fprintf(&page, "%s\n\n", s.intro)
		}
		page.WriteString("| Reason and meaning | What to do |\n|---|---|\n")
		for _, r := range s.rows {
			var causes []string
			for _, c := range r.causes {
				causes = append(causes, fmt.Sprintf("**`%s`**: %s", c.reason, c.text))
			}
			remedy := example(s.state, r.causes[0].reason).remedy()
			if s.intro != "" {
				// The section says that once.
				remedy = remedy.Chosen()
			}
			text := strings.NewReplacer("kind/", "KIND/", "|", `\|`).Replace(remedy.String())
			fmt.Fprintf(&page, "| %s | %s |\n", strings.Join(causes, "<br>"), regexp.MustCompile(`--shown \w+`).ReplaceAllString(text, "--shown DIGEST"))
		}
	}
	return page.String()
}

func TestTheManualIsTheTable(t *testing.T) {
	const path = "../../docs/reasons.md"
	if *update {
		if err := os.WriteFile(path, []byte(manual()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	page, err := os.ReadFile(path)
	if diff := cmp.Diff(manual(), string(page)); err != nil || diff != "" {
		t.Errorf("run `go test ./internal/remedies -update`: %v (-table +page):\n%s", err, diff)
	}
}
