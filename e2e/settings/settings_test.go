// Package settings_test checks that gpol-reaper reads Kyverno's settings from a real
// cluster, and acts on them.
package settings_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/audit"
)

// TestSettings runs one step at a time, since the settings are the whole cluster's.
func TestSettings(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.Options{Kyverno: "v1.19.1", Protected: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	if err := c.InstallReaper(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		name string
		run  func(play)
	}{
		{"audit", auditShowsThem},
		{"ignored-exception", ignoredException},
		{"changed", changesAreFollowed},
		{"renamed-account", renamedAccount},
		{"unreadable", unreadableSettings},
		{"unknown-field", unknownField},
		{"left-out", leftOutTriggers},
		{"filtered", filteredTrigger},
		{"label-protection", labelProtection},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(play{scene.New(t, c, step.name)}) })
	}
	if t.Failed() {
		t.Log(c.Logs(15))
	}
}

type play struct{ *scene.Scene }

func (p play) serve(options cluster.ReaperOptions) *cluster.Reaper {
	p.Helper()
	options.Args = append(options.Args, "--sweep-interval=1s", "--leader-elect=false")
	reaper, err := p.StartReaper(p.Context(), options)
	p.Must(err)
	p.Cleanup(reaper.Kill)
	return reaper
}

func fetch[T any](p play, reaper *cluster.Reaper, path string) (value T) {
	p.Helper()
	request, err := http.NewRequestWithContext(p.Context(), http.MethodGet, reaper.DashboardURL+"/api/v1"+path, nil)
	p.Must(err)
	response, err := http.DefaultClient.Do(request)
	p.Must(err)
	defer response.Body.Close()
	p.Must(json.NewDecoder(response.Body).Decode(&value))
	return value
}

// lacks names the first of the settings, written as name=value, that is otherwise.
func lacks(found report.Kyverno, settings ...string) string {
	for _, want := range settings {
		if !slices.ContainsFunc(found.Settings, func(s report.Setting) bool { return s.Name+"="+s.Value == want }) {
			return fmt.Sprintf("want %s, got %+v", want, found.Settings)
		}
	}
	return ""
}

// shows waits until the dashboard has the settings.
func (p play) shows(reaper *cluster.Reaper, settings ...string) (found report.Kyverno) {
	p.Helper()
	p.Eventually(func() string {
		found = fetch[struct{ Kyverno report.Kyverno }](p, reaper, "/overview").Kyverno
		return lacks(found, settings...)
	})
	return found
}

// undecided waits until a sweep keeps the object for a reason that mentions the text.
func (p play) undecided(reaper *cluster.Reaper, object scene.Ref, reason api.Reason, text string) {
	p.Helper()
	type row struct {
		Downstream scene.Ref
		Reason     api.Reason
		Message    string
	}
	p.Eventually(func() string {
		found := fetch[struct{ Items []row }](p, reaper, "/orphans?action=undecided&policy="+p.ID).Items
		if !slices.ContainsFunc(found, func(r row) bool {
			return r.Downstream.String() == object.String() && r.Reason == reason && strings.Contains(r.Message, text)
		}) {
			return fmt.Sprintf("%s is not kept as %s because of %s: %+v", object, reason, text, found)
		}
		return ""
	})
}

// command runs the binary, which may find orphans but must not fail.
func (p play) command(stdin string, args ...string) string {
	p.Helper()
	cmd := exec.CommandContext(p.Context(), cluster.Binary(), append(args, "--kubeconfig", p.Kubeconfig)...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.Output()
	if exit := new(exec.ExitError); errors.As(err, &exit) && exit.ExitCode() != 1 {
		p.Fatalf("gpol-reaper %s: %v: %s", strings.Join(args, " "), err, exit.Stderr)
	}
	return string(out)
}

func (p play) audit(stdin string, args ...string) (found audit.Report) {
	p.Helper()
	p.Must(json.Unmarshal([]byte(p.command(stdin, append([]string{"audit", "-o", "json"}, args...)...)), &found))
	return found
}

// redeploy edits what a controller's Deployment says, until the step ends. The process that runs stays as it is.
func (p play) redeploy(component string, edit func(*corev1.Container)) {
	p.Helper()
	ctx := context.WithoutCancel(p.Context())
	var before corev1.Container
	update := func(edit func(*corev1.Container)) {
		p.Must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			var d appsv1.Deployment
			if err := p.Client.Get(ctx, client.ObjectKey{Namespace: cluster.KyvernoNamespace, Name: "kyverno-" + component}, &d); err != nil {
				return err
			}
			edit(&d.Spec.Template.Spec.Containers[0])
			return p.Client.Update(ctx, &d)
		}))
	}
	update(func(c *corev1.Container) {
		before = *c.DeepCopy()
		edit(c)
	})
	p.Cleanup(func() { update(func(c *corev1.Container) { *c = before }) })
}
