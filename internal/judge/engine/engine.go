// Package engine assembles the read-only half of gpol-reaper: the policies and
// the two indexes. The server and the CLI share it.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/gaps"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Discovery shows a CRD a little after the CRD itself does, so each change is followed by two looks.
const (
	firstLook  = 200 * time.Millisecond
	secondLook = 2 * time.Second
	// idleLook is for what no CRD announces, such as an aggregated API.
	idleLook = time.Minute
)

// ErrNoKyverno is a cluster that does not serve GeneratingPolicy.
var ErrNoKyverno = errors.New("this cluster has no GeneratingPolicy API: install Kyverno 1.18 or later, or point --kubeconfig at a cluster that has it")

// Options configure an Engine.
type Options struct {
	judge.Settings
	// Managers are Kyverno's field managers.
	Managers []string
	// Once reads the cluster one time, without watching.
	Once bool
	// Drafts take the place of the cluster's policies of the same name.
	Drafts []*unstructured.Unstructured
	// OnlyDrafts leaves out the cluster's other policies too.
	OnlyDrafts bool
	// CompareAll compares contents whatever --drift and the policies' annotations say.
	CompareAll bool
	// PoliciesChanged, if set, is also called when Kyverno's settings change. It must not block.
	PoliciesChanged func()
	Kyverno         kyverno.Options
	// Log, if set, is told of Kyverno's settings, and of watches that fail.
	Log *slog.Logger
	// Clock defaults to the real one.
	Clock clock.PassiveClock
}

// Engine makes no write.
type Engine struct {
	Kube     kubernetes.Interface
	Reader   *kube.Reader
	Catalog  *kube.Catalog
	Policies *policies.Store
	Index    *index.Index
	// Kyverno returns the current settings.
	Kyverno func() kyverno.Settings

	options Options
	watcher *kyverno.Watcher
}

// New connects to the cluster, and fails if Kyverno is not there.
func New(config *rest.Config, options Options) (*Engine, error) {
	config = rest.CopyConfig(config)
	// The number of workers bounds the load, and the API server has its own fairness.
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	reader, err := kube.NewReader(config)
	if err != nil {
		return nil, err
	}
	// Its own client, which has a timeout.
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	catalog, err := kube.Discover(discoverer)
	if err != nil {
		return nil, fmt.Errorf("%w; check --kubeconfig and --context", err)
	}
	if _, served := catalog.ByKind(policies.ClusterKind); !served {
		return nil, ErrNoKyverno
	}
	if options.PoliciesChanged == nil {
		options.PoliciesChanged = func() {}
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Clock = cmp.Or[clock.PassiveClock](options.Clock, clock.RealClock{})

	drafts := policies.Drafts{Objects: options.Drafts, Only: options.OnlyDrafts}
	if options.CompareAll {
		options.Drift, drafts.Drift = annotation.DriftRepair, annotation.DriftRepair
	}

	e := &Engine{Kube: clientset, Reader: reader, Catalog: catalog, options: options, watcher: kyverno.NewWatcher(clientset, options.Kyverno)}
	e.Kyverno = e.watcher.Settings
	e.Policies = policies.NewStore(reader, catalog, options.Log, func() {
		e.Index.Replan()
		options.PoliciesChanged()
	}, drafts)
	e.Index = index.New(index.Options{
		Reader: reader, Catalog: catalog, Policies: e.Policies, Managers: options.Managers, Drift: options.Drift,
		Once: options.Once, Clock: options.Clock, Log: options.Log,
	})
	return e, nil
}

// NewJudge returns a Judge that reads the standing records through standing.
func (e *Engine) NewJudge(standing func(*decide.Facts) error) *judge.Judge {
	return &judge.Judge{
		Settings: e.options.Settings, Reader: e.Reader, Catalog: e.Catalog, Policies: e.Policies, Index: e.Index, Kyverno: e.Kyverno,
		Standing: standing, Clock: e.options.Clock,
	}
}

// Gaps returns a Finder. failure gives Kyverno's message if its last request for a trigger failed.
func (e *Engine) Gaps(j *judge.Judge, failure func(policy string, trigger types.UID) (string, bool)) *gaps.Finder {
	return &gaps.Finder{
		Judge: j, Index: e.Index, Reader: e.Reader, Catalog: e.Catalog, Policies: e.Policies, Kyverno: e.Kyverno, Failure: failure,
		Access: e.Kube.AuthorizationV1().SubjectAccessReviews(),
	}
}

// Run keeps the Engine up to date until ctx ends.
func (e *Engine) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer e.Policies.Wait()
	// The settings say which exceptions a policy is compiled with.
	read := make(chan struct{})
	running.Go(func() { e.followSettings(ctx, read) })
	select {
	case <-read:
	case <-ctx.Done():
		return
	}
	e.Policies.Follow(ctx, e.options.Once)
	running.Go(func() { e.Index.Run(ctx) })
	if e.options.Once {
		return
	}

	changed := kube.NewSignal()
	running.Go(func() {
		kube.Stream[*metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList]{
			Client: e.Reader.Metadata.Resource(kube.Definitions), Sink: kube.OnChange[*metav1.PartialObjectMetadata](changed.Raise), Health: &kube.Health{},
			Log: e.options.Log.With("resource", kube.Definitions.GroupResource().String()),
		}.Run(ctx)
	})
	for changed.Wait(ctx, idleLook) {
		for _, delay := range []time.Duration{firstLook, secondLook} {
			// A failure leaves the old kinds in place, and the next look comes soon.
			if kube.Sleep(ctx, delay) && e.Catalog.Refresh(ctx) == nil {
				e.Policies.Follow(ctx, false)
				e.Index.Replan()
			}
		}
	}
}

// WaitForPolicies returns when the policies are compiled, or could not be listed.
func (e *Engine) WaitForPolicies(ctx context.Context) error {
	var err error
	if stopped := wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		err = e.Policies.Err()
		return !errors.Is(err, kube.ErrSyncing), nil
	}); stopped != nil {
		return stopped
	}
	return err
}
