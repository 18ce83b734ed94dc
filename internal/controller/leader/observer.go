package leader

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

const (
	lookEvery = 2 * time.Second
	// patience is how long the API server may be silent before it counts as lost.
	patience = 5 * time.Second
)

// Observation is what the Lease last showed.
type Observation struct {
	// AnsweredAt is when the API server last answered, and Unreachable why it has not for a while.
	AnsweredAt  time.Time
	Unreachable error
	// Holder is empty if nobody is known to lead, and Vacancy then says why.
	Holder, Vacancy string
}

// Observer reads the Lease on every replica. That also shows whether the API server
// answers, which a watch does not: one whose packets are dropped just stays quiet.
type Observer struct {
	Leases coordinationclient.LeaseInterface

	last atomic.Pointer[Observation]
}

// Last returns the latest Observation.
func (o *Observer) Last() Observation {
	return ptr.Deref(o.last.Load(), Observation{Vacancy: "the Lease has not been read yet"})
}

// Run observes until ctx ends.
func (o *Observer) Run(ctx context.Context) {
	// renewedAt is by our own clock, once we have seen renewal change.
	var renewal, renewedAt time.Time
	for answeredAt, ok := time.Now(), true; ok; ok = kube.Sleep(ctx, lookEvery) {
		call, cancel := context.WithTimeout(ctx, patience)
		lease, err := o.Leases.Get(call, LeaseName, metav1.GetOptions{})
		cancel()
		now := Observation{AnsweredAt: time.Now()}
		switch {
		case apierrors.IsNotFound(err):
			now.Vacancy = "nobody has taken the Lease"
		case apierrors.IsForbidden(err):
			now.Vacancy = err.Error()
		case err != nil && time.Since(answeredAt) < patience:
			continue
		case err != nil:
			now = Observation{AnsweredAt: answeredAt, Unreachable: err, Vacancy: "the Lease cannot be read"}
		default:
			if stamp := ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time; renewal.IsZero() {
				renewal, renewedAt = stamp, stamp
			} else if !stamp.Equal(renewal) {
				renewal, renewedAt = stamp, time.Now()
			}
			if now.Holder = ptr.Deref(lease.Spec.HolderIdentity, ""); now.Holder == "" {
				now.Vacancy = "the Lease is free"
			} else if time.Since(renewedAt) > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second {
				now.Holder, now.Vacancy = "", fmt.Sprintf("%s has let the Lease run out", now.Holder)
			}
		}
		answeredAt = now.AnsweredAt
		o.last.Store(&now)
	}
}
