package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// podReplica is a replica in an existing cluster: a pod from the Deployment's
// template, so that each can have its own arguments and be stopped alone.
type podReplica struct {
	cluster  *Cluster
	template *corev1.Pod
	at       addresses
	forward  *process

	// pod is nil while the replica is stopped.
	pod *corev1.Pod
	// pastLogs are those of its earlier pods.
	pastLogs string
}

func (c *Cluster) newPodReplica(template corev1.PodTemplateSpec, at addresses, opts ReaperOptions) (replica, error) {
	if opts.Server != "" {
		return nil, fmt.Errorf("%w: a pod cannot reach a proxy on our loopback", ErrUnsupported)
	}
	name := c.replicaName()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.GenerateName, pod.Spec.RestartPolicy = name+"-", corev1.RestartPolicyNever
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, listenAnnotation, strings.Join([]string{at.Webhook, at.HTTP, at.Dashboard}, " "))
	container := &pod.Spec.Containers[0]
	container.Args = append(container.Args, opts.Args...)
	for _, entry := range opts.Env {
		name, value, _ := strings.Cut(entry, "=")
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
	r := &podReplica{cluster: c, template: pod, at: at, forward: c.newProcess(name+"-port-forward", Tool("kubectl"))}
	c.onStop(func() { _ = r.stop(0) })
	return r, nil
}

func (r *podReplica) start(ctx context.Context) error {
	pods := r.cluster.Kube.CoreV1().Pods(Namespace)
	pod, err := pods.Create(ctx, r.template, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	r.pod = pod
	err = waitFor(ctx, "pod "+pod.Name, func(ctx context.Context) error {
		live, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		r.pod = live
		switch {
		case live.Status.Phase == corev1.PodFailed:
			return errEnded
		case !slices.ContainsFunc(live.Status.Conditions, isReady):
			return errors.New("not ready")
		}
		return nil
	})
	if err != nil || r.pod.Spec.NodeName == standInNode {
		return err
	}
	return r.forwardPorts(ctx)
}

func isReady(c corev1.PodCondition) bool {
	return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
}

func (r *podReplica) forwardPorts(ctx context.Context) error {
	r.forward.args = []string{"--kubeconfig=" + r.cluster.Kubeconfig, "--namespace=" + Namespace, "port-forward", "--address=" + loopback, r.pod.Name}
	for name, local := range map[string]string{"webhook": r.at.Webhook, "http": r.at.HTTP, "dashboard": r.at.Dashboard} {
		_, port, _ := net.SplitHostPort(local)
		r.forward.args = append(r.forward.args, port+":"+name)
	}
	if err := r.forward.start(); err != nil {
		return err
	}
	return r.forward.waitReady(ctx, "kubectl port-forward", "http://"+r.at.HTTP+"/readyz")
}

// stop gives at least a second: with none, the pod would vanish from the API
// while its process still runs.
func (r *podReplica) stop(grace time.Duration) error {
	if r.pod == nil {
		return nil
	}
	name := r.pod.Name
	r.pastLogs, r.pod = r.logs(), nil
	r.forward.kill()

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	pods := r.cluster.Kube.CoreV1().Pods(Namespace)
	changes, err := pods.Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: name, ResourceVersion: "0"}))
	if err != nil {
		return err
	}
	defer changes.Stop()
	if err := pods.Delete(ctx, name, *metav1.NewDeleteOptions(max(1, int64(grace.Seconds())))); err != nil {
		return err
	}
	for change := range changes.ResultChan() {
		if pod, ok := change.Object.(*corev1.Pod); ok && change.Type == watch.Deleted {
			if pod.Status.Phase != corev1.PodSucceeded {
				return fmt.Errorf("pod %s ended in phase %s", name, pod.Status.Phase)
			}
			return nil
		}
	}
	return fmt.Errorf("pod %s was not seen to end", name)
}

func (r *podReplica) pid() int { return 0 }

func (r *podReplica) logs() string {
	if r.pod == nil {
		return r.pastLogs
	}
	if r.pod.Spec.NodeName == standInNode {
		return r.pastLogs + readLog(r.pod.Status.Message)
	}
	text, err := r.cluster.Kube.CoreV1().Pods(Namespace).GetLogs(r.pod.Name, &corev1.PodLogOptions{}).DoRaw(context.Background())
	if err != nil {
		return r.pastLogs + err.Error() + "\n"
	}
	return r.pastLogs + string(text)
}
