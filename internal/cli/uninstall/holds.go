package uninstall

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// sayHolds names the objects that only the gate keeps Kyverno from deleting. It never fails the uninstall.
func (u uninstaller) sayHolds(ctx context.Context, config *rest.Config) {
	held, err := u.held(ctx, config)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		u.Say("The Cleanups in namespace %s could not be read, so it is not known which held objects Kyverno is about to delete: %v", u.Namespace, err)
	case len(held) > 0:
		u.Say("Without the gate, Kyverno is about to delete each of %s that no trigger wants, in its hourly pass or on the next update of the trigger:",
			display.Count(len(held), "held or kept object", "held or kept objects"))
		for _, name := range slices.Sorted(maps.Keys(held)) {
			u.Say("  %s (%s)", name, held[name])
		}
	}
	u.Say("Orphans under %s=off have no lasting record, and are at risk too: `gpol-reaper audit` lists them.", annotation.Key)
	u.Say("Restart Kyverno's background controller, so that it forgets the orphans that it was refused: kubectl -n %s rollout restart deployment -l app.kubernetes.io/component=background-controller", u.KyvernoNamespace)
}

// held returns the reasons by object.
func (u uninstaller) held(ctx context.Context, config *rest.Config) (map[string]api.Reason, error) {
	client, err := records.NewClient(config, u.Namespace)
	if err != nil {
		return nil, err
	}
	named := map[api.ObjectRef]api.Reason{}
	if _, err := kube.Each(ctx, client, metav1.ListOptions{}, func(c *api.Cleanup) error {
		for _, ref := range c.Spec.Downstreams {
			if e := ptr.Deref(records.EntryOf(c, downstream.KeyOf(ref)), api.DownstreamStatus{}); !c.Finished() && c.Replacing(e) {
				u.Say("The replacement of %s has not ended. If it is missing, run `gpol-reaper backfill --policy %s`.", ref, c.Spec.Policy)
			}
		}
		for _, refusal := range c.RefusedDeletions() {
			// Kyverno does not ask again after an update that never landed, or once the trigger of a hold has come back.
			if records.IsOwed(c) {
				refusal.Object.UID = ""
			}
			if records.IsOwed(c) || (!records.NeverLanded(c) && refusal.Reason == c.Status.Reason) {
				named[refusal.Object] = refusal.Reason
			}
		}
		for _, e := range c.Status.Downstreams {
			if e.Outcome == api.OutcomeHeld && (e.Enforced || e.Protected || decide.BindsKyverno(e.Reason)) && !c.IsRepair() {
				named[e.ObjectRef] = e.Reason
			}
		}
		if keep := c.Spec.Keep; keep != nil {
			// It goes by name.
			object := keep.Object
			object.UID = ""
			named[object] = api.CleanupOff
		}
		return nil
	}); err != nil || len(named) == 0 {
		return nil, err
	}
	catalog, err := kube.Discover(u.clientset.Discovery())
	if err != nil {
		return nil, err
	}
	held := map[string]api.Reason{}
	for ref, reason := range named {
		if kind, served := catalog.ByKind(ref.GroupVersionKind().GroupKind()); served {
			// One that cannot be read may still be there.
			if m, err := u.reader.GetMetadata(ctx, kind.Preferred(), ref.Namespace, ref.Name); err != nil || (m != nil && (ref.UID == "" || m.UID == ref.UID)) {
				held[ref.String()] = reason
			}
		}
	}
	return held, nil
}
