package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errNoKyverno = errors.New("this cluster was started without Kyverno")

// StartKyverno starts both controllers, and returns when they work.
func (c *Cluster) StartKyverno(ctx context.Context) error {
	c.progress("Starting Kyverno's admission and background controllers")
	if err := errors.Join(c.startController(ctx, admission), c.startController(ctx, background)); err != nil {
		return err
	}
	if err := c.waitAdmission(ctx); err != nil {
		return err
	}
	if err := c.waitProtection(ctx); err != nil {
		return err
	}
	return c.waitBackground(ctx)
}

// StopKyverno ends both controllers.
func (c *Cluster) StopKyverno(ctx context.Context) error {
	return errors.Join(c.stopController(ctx, admission), c.stopController(ctx, background))
}

// RemoveKyverno ends both controllers, and takes their webhooks out of the way of every write.
func (c *Cluster) RemoveKyverno(ctx context.Context) error {
	webhooks, its := c.Kube.AdmissionregistrationV1(), metav1.ListOptions{LabelSelector: "webhook.kyverno.io/managed-by"}
	return errors.Join(c.StopKyverno(ctx),
		webhooks.ValidatingWebhookConfigurations().DeleteCollection(ctx, metav1.DeleteOptions{}, its),
		webhooks.MutatingWebhookConfigurations().DeleteCollection(ctx, metav1.DeleteOptions{}, its))
}

// StopAdmission ends the admission controller, so that Kyverno hears of no trigger.
func (c *Cluster) StopAdmission(ctx context.Context) error { return c.stopController(ctx, admission) }

// StartAdmission returns when the controller answers again.
func (c *Cluster) StartAdmission(ctx context.Context) error {
	if err := c.startController(ctx, admission); err != nil {
		return err
	}
	return c.waitAdmission(ctx)
}

// StopBackground ends the background controller, which forgets what it generated.
func (c *Cluster) StopBackground(ctx context.Context) error {
	return c.stopController(ctx, background)
}

// StartBackground returns when the controller processes UpdateRequests again.
func (c *Cluster) StartBackground(ctx context.Context) error {
	if err := c.startController(ctx, background); err != nil {
		return err
	}
	return c.waitBackground(ctx)
}

// RestartBackground is StopBackground, then StartBackground.
func (c *Cluster) RestartBackground(ctx context.Context) error {
	if err := c.StopBackground(ctx); err != nil {
		return err
	}
	return c.StartBackground(ctx)
}

// PauseBackground freezes the background controller, cache and all, if it is a process of ours.
func (c *Cluster) PauseBackground() (resume func()) {
	signal := func(s syscall.Signal) {
		if _, pid := c.KyvernoPIDs(); pid != 0 {
			_ = syscall.Kill(pid, s) // It may have ended.
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}

// KyvernoPIDs are 0 for a controller that is not a running process of ours.
func (c *Cluster) KyvernoPIDs() (admissionPID, backgroundPID int) {
	if c.kyverno == nil {
		return 0, 0
	}
	return c.kyverno[admission].pid(), c.kyverno[background].pid()
}

func (c *Cluster) startController(ctx context.Context, name string) error {
	if c.deployed {
		return c.scaleKyverno(ctx, name, 1)
	}
	if c.kyverno == nil {
		return errNoKyverno
	}
	return c.kyverno[name].start()
}

func (c *Cluster) stopController(ctx context.Context, name string) error {
	if c.deployed {
		return c.scaleKyverno(ctx, name, 0)
	}
	if c.kyverno == nil {
		return errNoKyverno
	}
	c.kyverno[name].kill()
	return nil
}

// waitAdmission waits until Kyverno checks policies: until then a bad one would
// be accepted, or a good one refused.
func (c *Cluster) waitAdmission(ctx context.Context) error {
	policy, err := Objects(probePolicy)
	if err != nil {
		return err
	}
	return waitFor(ctx, "Kyverno's admission controller", func(ctx context.Context) error {
		_, err := c.Dynamic.Resource(generatingPolicies).Create(ctx, policy[0], metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil {
			return errors.New("it does not check policies yet")
		}
		if !strings.Contains(err.Error(), "denied the request") {
			return fmt.Errorf("probing with a bad policy: %w", err)
		}
		return nil
	})
}

const probePolicy = `
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: ` + ProbeName + `}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]
  generate: [{expression: "not CEL ("}]
`

// waitBackground drains twice, because a controller that has just started
// queues requests of its own to restore its cache, behind the first probe.
func (c *Cluster) waitBackground(ctx context.Context) error {
	if err := c.Drain(ctx); err != nil {
		return err
	}
	return c.Drain(ctx)
}
