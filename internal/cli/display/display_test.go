package display

import (
	"io"
	"strings"
	"testing"
	"unicode"

	"sigs.k8s.io/yaml"
)

const hostile = "a\x1b]0;title\a\r\nb\tc\u009b2J\x7f\u202ed é 👩"

func TestAPageKeepsEachTextOnItsLine(t *testing.T) {
	var page Page
	page.Linef("  name: %s", hostile)
	page.Gap()
	page.Gap()
	page.Table("", [][]string{{"x\ty", hostile}, {"\xff", ""}})
	var got strings.Builder
	if err := page.Flush(&got); err != nil {
		t.Fatal(err)
	}
	const spelled = `a\x1b]0;title\a b c\u009b2J\x7f\u202ed é 👩`
	if want := "  name: " + spelled + "\n\nx y   " + spelled + "\n\ufffd\n"; got.String() != want {
		t.Errorf("got\n%q, want\n%q", got.String(), want)
	}
}

func TestDataIsEscapedAndReadsBackTheSame(t *testing.T) {
	for name, write := range map[string]func(io.Writer, any) error{"JSON": JSON, "YAML": YAML} {
		for _, text := range []string{hostile, "only\u202ebidi", "two\nlines", "next\u0085line"} {
			var out strings.Builder
			if err := write(&out, []string{text}); err != nil {
				t.Fatal(err)
			}
			if strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
				t.Errorf("%s has a control character: %q", name, out.String())
			}
			var back []string
			if err := yaml.Unmarshal([]byte(out.String()), &back); err != nil || len(back) != 1 || back[0] != text {
				t.Errorf("%s reads back as %q, %v", name, back, err)
			}
		}
	}
}

func TestProgressIsSilentOffATerminal(t *testing.T) {
	var out strings.Builder
	Progress(&out)("Reading")
	if out.Len() > 0 {
		t.Errorf("got %q", out.String())
	}
}
