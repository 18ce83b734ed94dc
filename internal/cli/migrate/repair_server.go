package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/leader"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// server is what a command knows of gpol-reaper in the cluster.
type server struct {
	s *snapshot.Snapshot
	// gates is set if a gate seems to judge Kyverno's CREATEs. Nothing is deleted on that alone: a leader must take up the record.
	gates bool
}

func findServer(ctx context.Context, s *snapshot.Snapshot) server {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	return server{s, s.Cleanups() != nil && mayLead(ctx, s) && mayGateCreation(ctx, s)}
}

// mayLead is true if the Lease cannot be read.
func mayLead(ctx context.Context, s *snapshot.Snapshot) bool {
	lease, err := s.Kube.CoordinationV1().Leases(s.Cleanups().GetNamespace()).Get(ctx, leader.LeaseName, metav1.GetOptions{})
	if err != nil {
		return !apierrors.IsNotFound(err)
	}
	// Twice its duration leaves room for a clock that is off.
	lasts := 2 * time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < lasts
}

// mayGateCreation looks for a rule on CREATE, which only the gate of enforce mode registers. It is true if that cannot be read.
func mayGateCreation(ctx context.Context, s *snapshot.Snapshot) bool {
	var rules []admissionregistrationv1.RuleWithOperations
	validating, err := s.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, webhook.ConfigurationName, metav1.GetOptions{})
	if err == nil {
		for _, hook := range validating.Webhooks {
			if hook.Name == gateEntry {
				rules = hook.Rules
			}
		}
	} else if apierrors.IsNotFound(err) {
		var mutating *admissionregistrationv1.MutatingWebhookConfiguration
		if mutating, err = s.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, webhook.ConfigurationName, metav1.GetOptions{}); err == nil {
			for _, hook := range mutating.Webhooks {
				if hook.Name == gateEntry {
					rules = hook.Rules
				}
			}
		}
	}
	return (err != nil && !apierrors.IsNotFound(err)) || slices.ContainsFunc(rules, func(rule admissionregistrationv1.RuleWithOperations) bool {
		return slices.Contains(rule.Operations, admissionregistrationv1.Create)
	})
}

const gateEntry = "gate.gpol-reaper.io"

// announce records that the items are about to be deleted. The gate then refuses their old contents, and
// a leader has them generated if this command dies. Without a gate, the record is nil if none can be stored.
func (v server) announce(ctx context.Context, c *judge.Comparison, items []*Item) (*api.Cleanup, error) {
	client := v.s.Cleanups()
	if client == nil {
		return nil, nil
	}
	// A create that is cut off could leave a record that nobody knows of.
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.Timeout)
	defer cancel()
	spec := api.CleanupSpec{
		Policy: policies.Ref(c.Policy.Policy), Trigger: c.Trigger, Reason: api.DownstreamDrifted, Evidence: api.Commanded, ChangedAt: *records.At(time.Now()),
		Message: "someone ran `gpol-reaper repair` for contents that no update can mend",
	}
	for _, item := range items {
		spec.Downstreams = append(spec.Downstreams, item.Object)
		// The table has let it through, so a leader that must generate it may change what the person agreed to.
		if len(c.Random) > 0 {
			spec.Approved = append(spec.Approved, item.Object.UID)
		}
	}
	spec.ChangedBy = person(lasting, v.s)
	name := records.Name(c.Policy.Name, "repair", string(uuid.NewUUID()))
	record, err := client.Create(lasting, &api.Cleanup{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: records.Labels(spec)}, Spec: spec}, metav1.CreateOptions{})
	switch {
	case err != nil && v.gates:
		return nil, fmt.Errorf("the Cleanup that tells the gate could not be created: %w", err)
	case err != nil:
		return nil, nil
	case v.gates && !within(ctx, hearWithin, func() bool {
		now, err := client.Get(ctx, name, metav1.GetOptions{})
		return err == nil && now.Status.Phase == api.Pending
	}):
		v.withdraw(context.WithoutCancel(ctx), record)
		return nil, errors.New("no gpol-reaper took up the Cleanup that tells the gate: if the server has just stopped, run this again in a minute")
	}
	return record, nil
}

func (v server) withdraw(ctx context.Context, record *api.Cleanup) {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	// If this fails too, the next leader ends it.
	_ = v.s.Cleanups().Delete(ctx, record.Name, metav1.DeleteOptions{})
}

// conclude ends a record that no leader will. One whose object is missing stays open, so that the next leader has it generated.
func (v server) conclude(ctx context.Context, record *api.Cleanup, items []*Item, missing bool) {
	if record == nil || missing {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	now, err := v.s.Cleanups().Get(ctx, record.Name, metav1.GetOptions{})
	if err != nil || now.Finished() || (now.Status.Phase != "" && mayLead(ctx, v.s)) {
		return
	}
	at, status := records.At(time.Now()), &now.Status
	status.Trigger, status.FinishedAt, status.Downstreams = now.Spec.Trigger.String(), at, nil
	status.Phase, status.Reason, status.Message = api.Withdrawn, api.NeverLanded, "the repair command did not replace it"
	for i, item := range items {
		e := api.DownstreamStatus{ObjectRef: record.Spec.Downstreams[i], Fields: item.Fields, Difference: records.Clip(item.difference), Outcome: api.OutcomeKept, Reason: api.NeverLanded, Message: records.Clip(item.Message)}
		if item.Outcome == replaced {
			e.Outcome, e.Reason, e.Message, e.DeletedAt = api.OutcomeRestored, api.Replaced, "it was deleted, and Kyverno generated it with the new contents", at
		}
		status.Downstreams = append(status.Downstreams, e)
	}
	if names := records.Names(status.Downstreams, api.OutcomeRestored); names != "" {
		status.Phase, status.Reason, status.Message = api.Done, api.Replaced, records.Clip("replaced "+names)
	}
	status.Timeline = append(status.Timeline, api.Step{At: *at, Message: fmt.Sprintf("%s: %s", status.Phase, status.Message)})
	if _, err := v.s.Cleanups().UpdateStatus(ctx, now, metav1.UpdateOptions{}); err != nil && !apierrors.IsConflict(err) {
		v.withdraw(ctx, record)
	}
}
