package reports

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// interval is the time between two looks. A look that finds no change makes no call.
const interval = 5 * time.Second

// leastInterval is longer than the findings take to follow a change.
const leastInterval = 2 * time.Second

// backoff is the pause after some earlier attempts: up to about five minutes.
func backoff(attempts int) time.Duration { return interval << min(attempts, 6) }

// Catalog says which kinds are served.
type Catalog interface {
	ByKind(schema.GroupKind) (kube.Kind, bool)
}

// Writer runs on the leader.
type Writer struct {
	Client  dynamic.Interface
	Catalog Catalog
	// Findings returns false while they are not current.
	Findings func() (report.Sweep, bool)
	Cleanups func() []*api.Cleanup
	// Active reports whether a namespace exists and is not terminating.
	Active func(namespace string) bool
	// SweepInterval, if it is shorter than five seconds, shortens the time between two looks too.
	SweepInterval time.Duration
	Log           *slog.Logger
}

func (w *Writer) pause() time.Duration {
	return min(interval, max(leastInterval, cmp.Or(w.SweepInterval, interval)))
}

// term is what a Writer knows during one leadership.
type term struct {
	*Writer
	streams *kube.Group[API]
	mirrors map[API]*mirror
	ledger  *ledger
	retries
}

// Run keeps the reports true until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	t := &term{Writer: w, streams: kube.NewGroup[API](), mirrors: map[API]*mirror{}}
	defer t.streams.Wait()
	for _, a := range APIs {
		t.mirrors[a] = &mirror{reports: map[string]*stored{}}
	}
	for {
		served := w.served()
		t.streams.Keep(ctx, served, t.follow)
		if !kube.Sleep(ctx, w.pause()) {
			return
		}
		if !t.look(ctx, served) && t.ledger != nil {
			t.ledger.interrupt()
		}
	}
}

func (w *Writer) served() []API {
	return slices.DeleteFunc(slices.Clone(APIs), func(a API) bool {
		kind, found := w.Catalog.ByKind(schema.GroupKind{Group: a.Resource.Group, Kind: a.Kind})
		return !found || !kind.Serves(a.Resource.Version)
	})
}

func (t *term) follow(ctx context.Context, a API, health *kube.Health) {
	kube.Stream[*unstructured.Unstructured, *unstructured.UnstructuredList]{
		Client: &patient{ResourceInterface: t.Client.Resource(a.Resource)}, Options: named, Sink: t.mirrors[a], Health: health, Log: t.Log.With("resource", a.String()),
	}.Run(ctx)
}

// look returns false if too little is known to change anything.
func (t *term) look(ctx context.Context, served []API) bool {
	// The Catalog is slow to believe that a kind is gone.
	served = slices.DeleteFunc(served, func(a API) bool { return apierrors.IsNotFound(t.streams.Err(a)) })
	if len(served) == 0 || t.streams.Err(served[0]) != nil {
		return false
	}
	existing := map[API]map[string]*stored{}
	for _, a := range served {
		if err := t.streams.Err(a); errors.Is(err, kube.ErrSyncing) {
			return false
		} else if err == nil {
			existing[a] = t.mirrors[a].snapshot()
		}
	}
	sweep, current := t.Findings()
	if !current || sweep.FinishedAt.IsZero() {
		return false
	}
	if t.ledger == nil {
		var inherited []*policyReport
		for _, a := range slices.Backward(served) {
			for _, s := range existing[a] {
				if s.ours {
					inherited = append(inherited, &s.policyReport)
				}
			}
		}
		t.ledger = inherit(inherited, t.pause())
	}
	t.apply(ctx, t.plan(served[0], t.ledger.advance(t.picture(sweep), time.Now()), existing))
	return true
}
