package records

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const (
	reasonLabel = "gpol-reaper.io/reason"
	// overrideLabel repeats spec.keep.override, which the CRD of an earlier release drops.
	overrideLabel = "gpol-reaper.io/override"
	// movedLabel marks a finished record whose owed deletions have records of their own.
	movedLabel = "gpol-reaper.io/owed-moved"
)

// Labels are those of a record. A value that no label can hold is left out; the field selectors still find it.
func Labels(spec api.CleanupSpec) labels.Set {
	home := spec.Trigger.Namespace
	if spec.Trigger.APIVersion == "v1" && spec.Trigger.Kind == "Namespace" {
		home = spec.Trigger.Name
	}
	set := labels.Set{}
	if spec.Keep != nil && spec.Keep.Override {
		set[overrideLabel] = "true"
	}
	for key, value := range map[string]string{
		reasonLabel: string(spec.Reason), "gpol-reaper.io/namespace": home,
		"gpol-reaper.io/policy": spec.Policy.Name, "gpol-reaper.io/policy-namespace": spec.Policy.Namespace,
	} {
		if value != "" && len(validation.IsValidLabelValue(value)) == 0 {
			set[key] = value
		}
	}
	return set
}

// setConditions repeats the phase in the form that `kubectl wait` reads.
func setConditions(c *api.Cleanup, now time.Time) {
	phase := cmp.Or(c.Status.Phase, api.Pending)
	set := func(name string, holds bool) {
		condition := metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: string(phase), LastTransitionTime: metav1.NewTime(now).Rfc3339Copy()}
		if holds {
			condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, cmp.Or(string(c.Status.Reason), string(phase)), c.Status.Message
		}
		meta.SetStatusCondition(&c.Status.Conditions, condition)
	}
	for _, other := range []api.Phase{api.Done, api.Held, api.Failed, api.Withdrawn} {
		set(string(other), phase == other)
	}
	set("Finished", c.Finished())
}

// Complete gives labels and conditions to the records that lack them: those of earlier releases, and requests to keep
// an object. It tries each once and adds it to tried, since the CRD of an earlier release would drop the conditions again.
// It also moves the deletions that a finished record owes into standing records, so that it can expire.
func (s *Store) Complete(ctx context.Context, tried sets.Set[types.UID]) error {
	for _, c := range s.All() {
		settled := c.Finished() || c.Status.Phase == api.Held || c.Status.Phase == api.Failed
		stale := c.Spec.Reason == api.KeepRequested && c.Status.Message != c.Spec.Message
		if !stale && len(owedIn(c)) == 0 && (!settled || tried.Has(c.UID) || (len(c.Status.Conditions) > 0 && c.Labels[reasonLabel] != "")) {
			continue
		}
		if err := s.complete(ctx, c.DeepCopy()); err == nil {
			tried.Insert(c.UID)
		} else if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return fmt.Errorf("completing Cleanup %s: %w", c.Name, err)
		}
	}
	return nil
}

// owedIn returns the refused deletions that a record left undone for another trigger's sake, and that have no standing record yet.
func owedIn(c *api.Cleanup) []api.GateReview {
	if !c.Finished() || len(c.Spec.Gate) == 0 || c.Labels[movedLabel] != "" || IsOwed(c) {
		return nil
	}
	return slices.DeleteFunc(c.RefusedDeletions(), func(refusal api.GateReview) bool {
		return !slices.ContainsFunc(c.Status.Downstreams, func(e api.DownstreamStatus) bool { return e.UID == refusal.Object.UID && e.Reason == api.WantedByOther })
	})
}

func (s *Store) complete(ctx context.Context, c *api.Cleanup) (err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	lacking := c.Labels[reasonLabel] == ""
	for _, refusal := range owedIn(c) {
		spec := c.Spec
		spec.Reason, spec.Evidence, spec.FromResourceVersion, spec.Approved = api.KyvernoDeletion, api.Requested, "", nil
		spec.Downstreams, spec.Gate = []api.ObjectRef{refusal.Object}, []api.GateReview{refusal}
		if err := s.Create(ctx, OwedName(downstream.SubjectOf(c), downstream.KeyOf(refusal.Object)), spec, nil); err != nil {
			return err
		}
		c.Labels, lacking = labels.Merge(c.Labels, labels.Set{movedLabel: "true"}), true
	}
	if lacking {
		c.Labels = labels.Merge(c.Labels, Labels(c.Spec))
		if c, err = s.client.Update(ctx, c, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if c.Spec.Reason == api.KeepRequested {
		c.Status = api.CleanupStatus{Phase: api.Kept, Reason: api.CleanupOff, Message: c.Spec.Message, Trigger: c.Spec.Trigger.String()}
		if KeepRequest(c) == annotation.Confirm {
			c.Status.Reason = api.ConfirmRequired
		}
	}
	if c.IsCommand() && c.Status.Phase != api.Done {
		// The command overwrites this, unless it has died.
		c.Status = api.CleanupStatus{Phase: api.Done, Message: "the command has not listed its objects", Trigger: c.Spec.Trigger.String()}
	}
	setConditions(c, c.ProgressAt())
	if c, err = s.client.UpdateStatus(ctx, c, metav1.UpdateOptions{}); err == nil {
		s.remember(c, false)
	}
	return err
}
