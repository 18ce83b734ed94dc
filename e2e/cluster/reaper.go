package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// gracePeriod is a pod's default time between SIGTERM and SIGKILL.
const gracePeriod = 30 * time.Second

// ReaperOptions change one replica.
type ReaperOptions struct {
	// Args follow those of the chart's Deployment, and so win.
	Args []string
	// Server replaces the API server's URL, for a proxy. It must be https, or no
	// token is sent; its certificate is not verified.
	Server string
	// Env holds NAME=value entries.
	Env []string
	// Binary replaces the one under test, on a local cluster.
	Binary string
}

// Reaper is one replica of `gpol-reaper serve`. Its URLs have no path, are on
// loopback, and stay the same when it starts again.
type Reaper struct {
	WebhookURL, HTTPURL, DashboardURL string

	replica replica
}

// replica is a local process or a pod.
type replica interface {
	start(context.Context) error
	stop(grace time.Duration) error
	pid() int
	logs() string
}

// addresses are where a replica's three servers are reached.
type addresses struct{ Webhook, HTTP, Dashboard string }

// StartReaper starts one more replica as the chart's Deployment describes it,
// and returns when it is ready. InstallReaper comes first.
func (c *Cluster) StartReaper(ctx context.Context, opts ReaperOptions) (*Reaper, error) {
	c.progress("Starting gpol-reaper")
	deployment, err := c.Kube.AppsV1().Deployments(Namespace).Get(ctx, release, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the chart's Deployment: %w", err)
	}
	at, err := c.reserveAddresses()
	if err != nil {
		return nil, err
	}
	r := &Reaper{WebhookURL: "https://" + at.Webhook, HTTPURL: "http://" + at.HTTP, DashboardURL: "http://" + at.Dashboard}
	if c.Attached {
		r.replica, err = c.newPodReplica(deployment.Spec.Template, at, opts)
	} else {
		r.replica, err = c.newLocalReplica(ctx, deployment.Spec.Template.Spec, at, opts)
	}
	if err != nil {
		return nil, err
	}
	if err := r.Start(ctx); err != nil {
		r.Kill()
		return nil, err
	}
	return r, nil
}

// Start runs a stopped replica again, and returns when it is ready.
func (r *Reaper) Start(ctx context.Context) error {
	if err := r.replica.start(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, r.Logs())
	}
	return nil
}

// Stop sends SIGTERM, and returns an error unless the replica exits with 0.
func (r *Reaper) Stop() error { return r.replica.stop(gracePeriod) }

// Kill sends SIGKILL, and returns when the replica is gone. A pod gets SIGTERM a
// second earlier, so a test of a crash skips when the cluster is Attached.
func (r *Reaper) Kill() { _ = r.replica.stop(0) }

// PID is 0 unless the replica is a running process of ours.
func (r *Reaper) PID() int { return r.replica.pid() }

// Logs returns all that the replica has written.
func (r *Reaper) Logs() string { return r.replica.logs() }

func (c *Cluster) replicaName() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replicas++
	return fmt.Sprintf("%s-%d", release, c.replicas)
}

func (c *Cluster) reserveAddresses() (addresses, error) {
	ports, err := c.reservePorts(3)
	if err != nil {
		return addresses{}, err
	}
	return addresses{address(ports[0]), address(ports[1]), address(ports[2])}, nil
}

func (a addresses) flags() []string {
	return []string{"--webhook-addr=" + a.Webhook, "--http-addr=" + a.HTTP, "--dashboard-addr=" + a.Dashboard}
}

type localReplica struct {
	*process
	at      addresses
	service *forwarder
}

func (c *Cluster) newLocalReplica(ctx context.Context, pod corev1.PodSpec, at addresses, opts ReaperOptions) (replica, error) {
	kubeconfig, err := c.kubeconfigVia(ctx, Namespace, pod.ServiceAccountName, opts.Server)
	if err != nil {
		return nil, err
	}
	args := slices.Concat(pod.Containers[0].Args, at.flags(), []string{"--kubeconfig=" + kubeconfig}, opts.Args)
	p := c.newProcess(c.replicaName(), cmp.Or(opts.Binary, Binary()), args...)
	p.env = opts.Env
	return &localReplica{process: p, at: at, service: c.service}, nil
}

func (r *localReplica) start(ctx context.Context) error {
	if err := r.process.start(); err != nil {
		return err
	}
	if err := r.waitReady(ctx, "gpol-reaper", "http://"+r.at.HTTP+"/readyz"); err != nil {
		return err
	}
	r.service.setReady(r.at.Webhook, true)
	return nil
}

func (r *localReplica) stop(grace time.Duration) error {
	r.service.setReady(r.at.Webhook, false)
	return r.process.stop(grace)
}

func (r *localReplica) logs() string { return readLog(r.logPath) }
