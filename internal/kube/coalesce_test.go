package kube_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestCallersShareOnlyAReadThatBeganAfterTheyAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New()
		reader := newReader(t, cluster.Config())
		var asking sync.WaitGroup
		ask := func(ctx context.Context, want string) {
			asking.Go(func() {
				if got, err := reader.Namespace(ctx, "a"); ctx.Err() == nil && (err != nil || got.Labels["state"] != want) {
					t.Errorf("got %v and %v, want the %s state", got, err, want)
				}
			})
			synctest.Wait()
		}
		reads := cluster.Calls("get", func() {
			cluster.Apply(kubetest.Plain("Namespace", "a", "state=old"))
			lift := cluster.HoldAnswer("get")
			ask(t.Context(), "old")
			cluster.Label("namespaces", "a", "state=new")
			// The one who opens a read may leave without ending it for the others.
			impatient, leave := context.WithCancel(t.Context())
			ask(impatient, "new")
			for range 10 {
				ask(t.Context(), "new")
			}
			leave()
			time.Sleep(time.Second)
			cluster.Label("namespaces", "a", "state=newest")
			ask(t.Context(), "newest")
			lift()
			asking.Wait()
		})
		if len(reads) != 3 {
			t.Errorf("the calls are %q, want three", reads)
		}
	})
}
