// Package cli_test runs the built binary as an operator would, on one cluster
// that starts with Kyverno, orphans and nothing of gpol-reaper's.
package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// TestCommands is one story: each step starts from the cluster that the last one left.
func TestCommands(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.Options{Kyverno: "v1.19.1"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	t.Run("the tutorial", func(t *testing.T) { followTutorial(operator{scene.New(t, c, "contractors")}) })
	makeOrphans(operator{scene.New(t, c, "cli")})
	for _, step := range []struct {
		name string
		run  func(operator)
	}{
		{"audit before the install", auditBeforeInstall},
		{"audit of one namespace", auditOneNamespace},
		{"audit as a restricted user", auditRestricted},
		{"audit of drafts", auditDrafts},
		{"audit of a policy repository", auditOfARepository},
		{"explain", explainObjects},
		{"serve without the CRD", serveWithoutCRD},
		{"serve with the rules of rbac does what audit said", serveAsPredicted},
		{"approve refuses", approveRefuses},
		{"approve covers only what was listed", approveListed},
		{"approve a policy", approvePolicy},
		{"diff and repair without a server", repairWithoutServer},
		{"no output shows a Secret", secretStaysSecret},
		{"audit of drafts while others revoke", auditWhileOthersRevoke},
		{"without Kyverno", withoutKyverno},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(operator{scene.New(t, c, "cli")}) })
	}
	if t.Failed() {
		t.Log(c.Logs(15))
	}
}

type operator struct{ *scene.Scene }

type printed struct{ stdout, stderr string }

// run fails unless the command exits with the given code.
func (o operator) run(code int, args ...string) printed {
	o.Helper()
	return o.pipe("", code, args...)
}

func (o operator) pipe(stdin string, code int, args ...string) printed {
	o.Helper()
	ctx, cancel := context.WithTimeout(o.Context(), time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, cluster.Binary(), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+o.Kubeconfig)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		o.Must(err)
	}
	shown := stdout.String()
	if json.Valid(stdout.Bytes()) {
		shown = "" // A failure prints its own difference.
	}
	o.Logf("$ gpol-reaper %s\n%s%s", strings.Join(args, " "), shown, &stderr)
	if got := cmd.ProcessState.ExitCode(); got != code {
		o.Fatalf("exit code %d, want %d", got, code)
	}
	if strings.ContainsAny(stdout.String()+stderr.String(), "\x1b\r\a\u009b") {
		o.Error("it printed a control character")
	}
	return printed{stdout.String(), stderr.String()}
}

// fails expects exit code 2, and one line that has all the words.
func (o operator) fails(args []string, words ...string) {
	o.Helper()
	out := o.run(2, args...)
	if strings.Count(out.stderr, "\n") != 1 {
		o.Errorf("want one line, got %q", out.stderr)
	}
	o.says(out.stderr, words...)
}

// says ignores how columns are padded.
func (o operator) says(text string, words ...string) {
	o.Helper()
	for _, word := range words {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), word) {
			o.Errorf("the output lacks %q", word)
		}
	}
}

func decode[T any](o operator, out printed) (value T) {
	o.Helper()
	o.Must(json.Unmarshal([]byte(out.stdout), &value))
	return value
}
