package leader_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/leader"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

const (
	leaseDuration = 15 * time.Second
	// stopping is how long the work takes to stop.
	stopping = time.Second
)

// replica leads a cluster that has no other.
type replica struct {
	cluster *kubetest.Server
	working atomic.Bool
	// renewedAt is the last write to the Lease, from which another replica would count.
	renewedAt atomic.Pointer[time.Time]
	resign    func()
}

func elect(t *testing.T, stopping time.Duration) *replica {
	ctx, resign := context.WithCancel(t.Context())
	r := &replica{cluster: kubetest.New(), resign: resign}
	r.cluster.React(t.Context(), "leases", func(_, _ *kubetest.Object) { r.renewedAt.Store(new(time.Now())) })
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		leader.Election{Leases: coordinationclient.NewForConfigOrDie(r.cluster.Config()), Namespace: "reaper", Identity: "me", LeaseDuration: leaseDuration}.
			Campaign(ctx, func(ctx context.Context) {
				r.working.Store(true)
				<-ctx.Done()
				time.Sleep(stopping)
				r.working.Store(false)
			})
	})
	time.Sleep(time.Minute + time.Second)
	if !r.working.Load() || r.holder() != "me" {
		t.Fatal("it does not lead")
	}
	return r
}

func (r *replica) holder() string {
	holder, _, _ := unstructured.NestedString(r.cluster.Get("leases", "reaper/"+leader.LeaseName).Object, "spec", "holderIdentity")
	return holder
}

func TestTheWorkStopsBeforeTheLeaseCanRunOutAndStartsAgain(t *testing.T) {
	for name, before := range map[string]func(*kubetest.Server){
		"the API server hangs": func(*kubetest.Server) {},
		"it answers the last renewal late": func(cluster *kubetest.Server) {
			defer cluster.HoldAnswer("update leases")()
			time.Sleep(7 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := elect(t, stopping)
				before(r.cluster)
				lift := r.cluster.Hold("")
				time.Sleep(time.Until(r.renewedAt.Load().Add(leaseDuration)))
				if r.working.Load() {
					t.Error("it still works when another replica may take the Lease")
				}
				lift()
				time.Sleep(time.Minute)
				if !r.working.Load() {
					t.Error("it does not lead again")
				}
			})
		})
	}
}

func TestTheLeaseIsRenewedUntilTheWorkHasStoppedAndThenReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := elect(t, 2*leaseDuration)
		r.resign()
		time.Sleep(2*leaseDuration - time.Second)
		if age := time.Since(*r.renewedAt.Load()); r.holder() != "me" || age > leaseDuration/3 {
			t.Errorf("while the work goes on, the Lease is held by %q and %s old", r.holder(), age)
		}
		time.Sleep(2 * time.Second)
		if r.holder() != "" {
			t.Error("the Lease was not released")
		}
	})
}
