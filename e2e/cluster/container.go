package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// container is a pod's one process under the stand-in kubelet.
type container struct {
	*process
	// mount refreshes its volumes. It starts only once that has worked.
	mount func() error
	// server is set for a replica of `serve`, which is probed and joins the Service.
	server *localReplica

	started bool
}

type containerState struct {
	phase corev1.PodPhase
	ready bool
}

func (k kubelet) containerFor(ctx context.Context, pod *corev1.Pod) (*container, error) {
	c := &container{process: k.kyverno[pod.Spec.ServiceAccountName], mount: func() error { return nil }}
	if c.process != nil {
		return c, nil
	}
	kubeconfig, err := k.KubeconfigFor(ctx, pod.Namespace, pod.Spec.ServiceAccountName)
	if err != nil {
		return nil, err
	}
	spec := pod.Spec.Containers[0]
	c.process = k.newProcess(pod.Name, Binary(), slices.Concat(spec.Args, []string{"--kubeconfig=" + kubeconfig})...)
	c.revive = pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	for _, variable := range spec.Env {
		c.env = append(c.env, variable.Name+"="+variable.Value)
	}
	// The chart's one volume is the certificate's Secret.
	if len(spec.VolumeMounts) > 0 {
		dir := k.path(pod.Name)
		for i, arg := range c.args {
			c.args[i] = strings.Replace(arg, "="+spec.VolumeMounts[0].MountPath, "="+dir, 1)
		}
		c.mount = func() error { return k.project(pod.Namespace, pod.Spec.Volumes[0].Secret.SecretName, dir) }
	}
	if spec.ReadinessProbe != nil {
		c.server = &localReplica{process: c.process, service: k.service}
		if at := strings.Fields(pod.Annotations[listenAnnotation]); len(at) == 3 {
			c.server.at = addresses{at[0], at[1], at[2]}
		} else if c.server.at, err = k.reserveAddresses(); err != nil {
			return nil, err
		}
		c.args = append(c.args, c.server.at.flags()...)
	}
	return c, nil
}

func (c *container) sync(ctx context.Context) containerState {
	if err := c.mount(); err != nil && !c.started {
		return containerState{phase: corev1.PodPending}
	}
	if !c.started {
		if err := c.start(); err != nil {
			return containerState{phase: corev1.PodFailed}
		}
		c.started = true
	}
	if c.pid() == 0 && !c.revive {
		return c.end(0)
	}
	state := containerState{phase: corev1.PodRunning, ready: true}
	if c.server != nil {
		state.ready = probe(ctx, "http://"+c.server.at.HTTP+"/readyz") == nil
		c.server.service.setReady(c.server.at.Webhook, state.ready)
	}
	return state
}

func (c *container) end(grace time.Duration) containerState {
	stop := c.stop
	if c.server != nil {
		stop = c.server.stop
	}
	if err := stop(grace); err != nil {
		return containerState{phase: corev1.PodFailed}
	}
	return containerState{phase: corev1.PodSucceeded}
}

// project writes a Secret into dir the way a kubelet does: each file is a link
// through ..data, which one rename points at the new revision.
func (k kubelet) project(namespace, name, dir string) error {
	secret, err := k.secrets.Secrets(namespace).Get(name)
	if err != nil {
		return err
	}
	data, revision := filepath.Join(dir, "..data"), ".."+secret.ResourceVersion
	previous, _ := os.Readlink(data)
	if previous == revision {
		return nil
	}
	err = os.MkdirAll(filepath.Join(dir, revision), 0o700)
	for key, value := range secret.Data {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, revision, key), value, 0o600))
		_ = os.Symlink(filepath.Join("..data", key), filepath.Join(dir, key)) // It stays from the last revision.
	}
	if err := errors.Join(err, os.Symlink(revision, data+"_tmp"), os.Rename(data+"_tmp", data)); err != nil || previous == "" {
		return err
	}
	return os.RemoveAll(filepath.Join(dir, previous))
}
