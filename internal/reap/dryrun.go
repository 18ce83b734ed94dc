package reap

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// This file has the dry runs of what Kyverno would write. None of them changes anything.

// inVersionOf has a request use the version in which a policy renders the object.
func inVersionOf(rendered *unstructured.Unstructured, o *downstream.Object) *downstream.Object {
	return &downstream.Object{Key: o.Key, Version: rendered.GroupVersionKind().Version}
}

// TryCreate finds out whether the rendered object would be admitted in the place of o.
func (r *Reaper) TryCreate(ctx context.Context, o *downstream.Object, rendered *unstructured.Unstructured) error {
	return r.call(ctx, inVersionOf(rendered, o), func(ctx context.Context, client dynamic.ResourceInterface) error {
		_, err := client.Create(ctx, rendered, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if byLabelProtection(err) {
			// That is for who we are, and it hides what the webhooks after it would say.
			unlabelled := rendered.DeepCopy()
			downstream.Unmark(unlabelled)
			_, err = client.Create(ctx, unlabelled, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		}
		if apierrors.IsAlreadyExists(err) {
			// The API server looks at the name last, after validation, admission and quota.
			return nil
		}
		return err
	})
}

// WhyNotAdmitted is TryCreate for a caller that need not have Kyverno's rights. It returns "" unless
// the refusal would hold for Kyverno too, and never quotes the object.
func (r *Reaper) WhyNotAdmitted(ctx context.Context, o *downstream.Object, rendered *unstructured.Unstructured) string {
	err := r.TryCreate(ctx, o, rendered)
	// Escalation is about the caller's own rights.
	if !Refused(err) || strings.Contains(err.Error(), "attempting to grant") || fitsOnceDeleted(err.Error()) {
		return ""
	}
	return cmp.Or(byWebhook.FindString(err.Error()), "an admission policy or the API server does not allow it")
}

var quotaUsage = regexp.MustCompile(`exceeded quota: .*, used: (\S+), limited: (\S+)$`)

// fitsOnceDeleted reports a refusal by a quota that is only full because the old object still counts against it.
func fitsOnceDeleted(refusal string) bool {
	found := quotaUsage.FindStringSubmatch(refusal)
	// Only a count: the new object may be larger than the old.
	return found != nil && found[1] == found[2] && !strings.Contains(found[1], "requests.") && !strings.Contains(found[1], "limits.")
}

// TryUpdate returns the object as it is, and as Kyverno's update would leave it, but for Kyverno's own labels.
func (r *Reaper) TryUpdate(ctx context.Context, o *downstream.Object, rendered *unstructured.Unstructured, serverSideApply bool) (before, after *unstructured.Unstructured, _ error) {
	err := r.call(ctx, inVersionOf(rendered, o), func(ctx context.Context, client dynamic.ResourceInterface) (err error) {
		if before, err = client.Get(ctx, o.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		next := rendered.DeepCopy()
		downstream.MarkLike(next, before)
		if serverSideApply {
			after, err = client.Apply(ctx, o.Name, next, metav1.ApplyOptions{DryRun: []string{metav1.DryRunAll}, Force: true, FieldManager: downstream.ApplyManager})
			return err
		}
		next.SetResourceVersion(before.GetResourceVersion())
		after, err = client.Update(ctx, next, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
	return before, after, err
}
