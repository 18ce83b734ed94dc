package records

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/util/retry"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// WriteCommand stores what a command has done to at most MaxDownstreams objects.
//
// A create cannot carry a status, and the leader of an earlier release takes a record without one for work. It acts only
// on the objects that a record lists. So the spec lists none, and they arrive in the same write as the phase Done.
func WriteCommand(ctx context.Context, client *Client, spec api.CleanupSpec, objects []api.DownstreamStatus, summary string) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	spec.Evidence, spec.Downstreams = api.Commanded, nil
	name := Name(spec.Policy.Name, string(spec.Reason), string(uuid.NewUUID()))
	c, err := client.Create(ctx, &api.Cleanup{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: Labels(spec)}, Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	now := At(time.Now())
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		c.Status = api.CleanupStatus{
			Phase: api.Done, Message: Clip(summary), Trigger: spec.Trigger.String(), Downstreams: objects, FinishedAt: now,
			Timeline: []api.Step{{At: *now, Message: Clip("Done: " + summary)}},
		}
		setConditions(c, now.Time)
		_, err := client.UpdateStatus(ctx, c, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) {
			// A leader has ended the empty record.
			if latest, err := client.Get(ctx, name, metav1.GetOptions{}); err == nil {
				c = latest
			}
		}
		return err
	})
	if apierrors.IsForbidden(err) {
		// After any other error, the write may have gone through.
		return errors.Join(err, client.Delete(ctx, name, metav1.DeleteOptions{}))
	}
	return err
}
