// Package cluster runs a real control plane, real Kyverno and the built
// gpol-reaper as local processes, or drives them in an existing cluster. The
// tests, the demo and the benchmark share it.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// The namespaces that gpol-reaper and Kyverno run in.
const (
	Namespace        = "gpol-reaper"
	KyvernoNamespace = "kyverno"
)

// ErrUnsupported marks an operation that this kind of cluster cannot do. A
// test skips on it, with the error as its reason.
var ErrUnsupported = errors.New("not possible on this cluster")

// Options say what Start starts.
type Options struct {
	// Kyverno is one of Versions, or empty for none.
	Kyverno string
	// Protected stands in for Kyverno 1.19.2 and 1.20 at their defaults: label
	// protection, ten workers and no PolicyExceptions. Otherwise there is one
	// worker, and exceptions apply from every namespace.
	Protected bool
	// Workers replaces that number of generate workers, unless it is 0.
	Workers int
	// Kubeconfig names an existing cluster that runs Kyverno and the chart. Start
	// then starts nothing, and leaves only CRDs and Log with a meaning.
	Kubeconfig string
	// CRDs are YAML texts, created before Kyverno starts.
	CRDs []string
	// ControllerManager makes deleted namespaces and owned objects go away, if
	// kube-controller-manager is installed; Cluster.ControllerManager tells.
	ControllerManager bool
	// Kubelet runs Kyverno from its Deployments, and the chart's pods too, under a
	// stand-in kubelet. Such a cluster can be another's Kubeconfig.
	Kubelet bool
	// Log receives a line for each slow step.
	Log io.Writer
}

// Cluster is a running cluster. Its clients are an administrator's, with no
// rate limit.
type Cluster struct {
	Config     *rest.Config
	Kubeconfig string
	Kube       kubernetes.Interface
	Dynamic    dynamic.Interface
	Client     client.WithWatch
	// Dir holds the logs. Stop removes it, unless $E2E_KEEP is set.
	Dir string
	// Kyverno is the version that runs, if any.
	Kyverno string
	// Protected is whether only Kyverno may write its labels.
	Protected bool
	// Exceptions is whether Kyverno honours PolicyExceptions.
	Exceptions bool
	// Workers is how many UpdateRequests Kyverno works on at once.
	Workers int
	// Attached is whether the cluster came from Options.Kubeconfig.
	Attached bool
	// ControllerManager is whether namespaces and owned objects get collected.
	ControllerManager bool

	log   io.Writer
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup
	// deployed is whether Kyverno is started and stopped through its Deployments.
	deployed  bool
	apiServer *process
	kyverno   map[string]*process
	service   *forwarder
	// abandoned holds each attempt that Drain no longer waits for.
	abandoned sync.Map

	mu       sync.Mutex
	undo     []func()
	replicas int
}

// Start returns once everything is ready. ctx bounds the start alone; the
// cluster lives until Stop, or until this process ends.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "gpol-reaper-e2e-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, log: cmp.Or(opts.Log, io.Discard)}
	c.life, c.end = context.WithCancel(context.Background())
	if err := c.start(ctx, opts); err != nil {
		err = fmt.Errorf("%w\n%s", err, c.Logs(10))
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts Options) error {
	if opts.Kubeconfig != "" {
		return c.attach(ctx, opts)
	}
	c.choose(opts)
	c.deployed = opts.Kubelet
	c.ControllerManager = (opts.ControllerManager || opts.Kubelet) && Installed("kube-controller-manager")
	if opts.Kubelet && !c.ControllerManager {
		return fmt.Errorf("%w: running Deployments needs kube-controller-manager", ErrUnsupported)
	}
	if err := c.startControlPlane(ctx); err != nil {
		return err
	}
	if err := c.startService(); err != nil {
		return err
	}
	if err := c.Apply(ctx, strings.Join(opts.CRDs, "\n---\n")); err != nil {
		return err
	}
	if c.Protected {
		c.progress("Standing in for the label protection of Kyverno 1.19.2 and 1.20")
		if err := c.Apply(ctx, protection); err != nil {
			return err
		}
	}
	if opts.Kyverno != "" {
		if err := c.installKyverno(ctx, opts.Kyverno); err != nil {
			return err
		}
	}
	if c.ControllerManager {
		if err := c.startControllerManager(); err != nil {
			return err
		}
	}
	if opts.Kubelet {
		if err := c.startKubelet(); err != nil {
			return err
		}
	}
	if opts.Kyverno == "" {
		return c.waitProtection(ctx)
	}
	return c.StartKyverno(ctx)
}

// Stop ends everything that the cluster started. It may be called twice.
func (c *Cluster) Stop() {
	c.end()
	c.tasks.Wait()
	c.mu.Lock()
	undo := c.undo
	c.undo = nil
	c.mu.Unlock()
	for _, step := range slices.Backward(undo) {
		step()
	}
	if os.Getenv("E2E_KEEP") == "" {
		_ = os.RemoveAll(c.Dir)
	}
}

// Logs returns the end of every process's log, for a failure's output.
func (c *Cluster) Logs(tailLines int) string {
	paths, _ := filepath.Glob(filepath.Join(c.Dir, "*.log"))
	var out strings.Builder
	for _, path := range paths {
		lines := slices.Collect(strings.Lines(readLog(path)))
		fmt.Fprintf(&out, "--- %s\n%s", filepath.Base(path), strings.Join(lines[max(0, len(lines)-tailLines):], ""))
	}
	return out.String()
}

func (c *Cluster) onStop(step func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.undo = append(c.undo, step)
}

func (c *Cluster) progress(format string, args ...any) {
	_, _ = fmt.Fprintf(c.log, format+"\n", args...)
}

func (c *Cluster) connect(kubeconfig string) (err error) {
	c.Kubeconfig = kubeconfig
	if c.Config, err = clientcmd.BuildConfigFromFlags("", kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Config.WarningHandler = rest.NoWarnings{}
	types := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(types), v1alpha1.AddToScheme(types)); err != nil {
		return err
	}
	if c.Kube, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: types})
	return err
}
