package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

//go:embed policy.yaml
var policy string

const (
	patience = time.Minute
	// kyvernosChance is many times what Kyverno needs when it does clean up.
	kyvernosChance = 3 * time.Second
)

type demo struct {
	*cluster.Cluster
	ctx    context.Context
	reaper *cluster.Reaper
	held   string
}

func say(text string) { fmt.Printf("\n==> %s\n", text) }

// kubectl shows a command and what it prints.
func (d *demo) kubectl(command string) error {
	stdout, stderr, err := d.Kubectl(d.ctx, strings.Fields(command)...)
	fmt.Printf("$ kubectl %s\n%s%s", command, stderr, stdout)
	return err
}

func (d *demo) until(what string, done func() (bool, error)) error {
	if err := wait.PollUntilContextTimeout(d.ctx, 100*time.Millisecond, patience, true, func(context.Context) (bool, error) { return done() }); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

func (d *demo) hasAccess(namespace string) (bool, error) {
	_, err := d.Kube.RbacV1().RoleBindings(namespace).Get(d.ctx, "support", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (d *demo) record(namespace string, phase api.Phase) (found api.Cleanup, err error) {
	err = d.until(fmt.Sprintf("a %s Cleanup for %s", phase, namespace), func() (bool, error) {
		var all api.CleanupList
		err := d.Client.List(d.ctx, &all)
		i := slices.IndexFunc(all.Items, func(c api.Cleanup) bool { return c.Spec.Trigger.Name == namespace && c.Status.Phase == phase })
		if i >= 0 {
			found = all.Items[i]
		}
		return i >= 0, err
	})
	return found, err
}

func showTimeline(c api.Cleanup) {
	steps := slices.Clone(c.Status.Timeline)
	for _, review := range c.Spec.Gate {
		steps = append(steps, api.Step{At: review.At, Message: review.String()})
	}
	slices.SortStableFunc(steps, func(a, b api.Step) int { return a.At.Compare(b.At.Time) })
	for _, step := range steps {
		fmt.Printf("  +%5d ms  %s\n", step.At.Sub(c.Spec.ChangedAt.Time).Milliseconds(), step.Message)
	}
}

func (d *demo) showAccess() error {
	return d.kubectl("get rolebindings --all-namespaces --field-selector=metadata.name=support")
}

func (d *demo) orphan() error {
	say("A policy gives the support team access to each namespace with the label support=on")
	if err := errors.Join(d.Apply(d.ctx, policy+"---"+refusal), d.WaitPolicy(d.ctx, "", "support-access")); err != nil {
		return err
	}
	for _, name := range []string{"team-a", "team-b", "team-c", "team-d"} {
		if err := d.Apply(d.ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+", labels: {support: 'on'}}}"); err != nil {
			return err
		}
		if err := d.until("Kyverno to generate in "+name, func() (bool, error) { return d.hasAccess(name) }); err != nil {
			return err
		}
	}
	if err := d.showAccess(); err != nil {
		return err
	}

	say("With Kyverno alone, team-a opts out")
	if err := d.kubectl("label namespace team-a support-"); err != nil {
		return err
	}
	time.Sleep(kyvernosChance)
	if stays, err := d.hasAccess("team-a"); !stays {
		return errors.Join(errors.New("the RoleBinding of team-a should have been left behind"), err)
	}
	defer fmt.Print("Its RoleBinding is still there: an orphan.\n\n")
	return d.showAccess()
}

func (d *demo) startReaper() (err error) {
	d.reaper, err = d.StartReaper(d.ctx, cluster.ReaperOptions{Args: []string{"--sweep-interval=3s"}})
	return err
}

func (d *demo) cleanup() error {
	say("With gpol-reaper, team-b opts out")
	if err := d.kubectl("label namespace team-b support-"); err != nil {
		return err
	}
	done, err := d.record("team-b", api.Done)
	if err != nil {
		return err
	}
	showTimeline(done)
	return d.showAccess()
}

func (d *demo) hold() error {
	say("The sweep finds team-a's orphan. Nobody saw that label go, so it waits for an approval")
	held, err := d.record("team-a", api.Held)
	if d.held = held.Name; err == nil {
		fmt.Println(" ", held.Status.Message)
	}
	return err
}

func quoted(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }

func (d *demo) invite() error {
	say("The dashboard is at " + d.reaper.DashboardURL)
	_, err := fmt.Printf(`
Try these in another terminal:

  export KUBECONFIG=%s PATH=%s:"$PATH"
  gpol-reaper audit
  gpol-reaper explain namespace/team-a
  gpol-reaper approve %s
  kubectl label namespace team-d support-
  kubectl get cleanups --namespace %s

Press Ctrl-C to stop everything.
`, quoted(d.Kubeconfig), quoted(filepath.Dir(cluster.Binary())+":"+filepath.Dir(cluster.Tool("kubectl"))), d.held, cluster.Namespace)
	return err
}
