package cli

import (
	"os"
	"strings"
	"testing"
)

func TestHelpShowsCommandsAsTheyAreTyped(t *testing.T) {
	args := os.Args
	t.Cleanup(func() { os.Args = args })
	for file, name := range map[string]string{"gpol-reaper": "gpol-reaper", "/usr/local/bin/kubectl-gpol_reaper": "kubectl gpol-reaper"} {
		os.Args = []string{file}
		for line, want := range map[string]string{
			"--help":         "\n  " + name + " [command]\n",
			"audit --help":   "\n  " + name + " audit -n team-a",
			"check --help":   " | " + name + " check -\n",
			"approve --help": "kubectl get cleanups -n gpol-reaper",
			"audit --wrong":  "see `" + name + " audit --help`",
		} {
			if o := run(t, "", strings.Fields(line)...); !strings.Contains(o.stdout+o.stderr, want) {
				t.Errorf("%s %s: want %q, got %+v", file, line, want, o)
			}
		}
	}
}
