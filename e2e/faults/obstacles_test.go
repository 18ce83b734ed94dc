package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const foreignFinalizer = "example.com/keep"

// deleteObstructed has another webhook refuse to let one trigger's downstreams
// go, and a finalizer hold another's, under both kinds of policy.
func deleteObstructed(r *rig) {
	r.Policy(r.configMaps(r.ID))
	r.Policy(r.tenantConfigMaps(r.ID + "-tenant"))
	triggers := r.triggers(3)
	guarded, finalized, free := triggers[0], triggers[1], triggers[2]
	allow := r.guard(guarded)
	defer allow()
	r.setFinalizers(finalized, `["`+foreignFinalizer+`"]`)
	r.start()

	r.optOut(triggers...)
	r.waitGone(free)
	r.expectFailures(guarded, api.DeleteRefused, guardName)
	r.expectFailures(finalized, api.ForeignFinalizer, foreignFinalizer)
	for _, ref := range r.downstreamsOf(finalized) {
		if o := r.Get(ref); o == nil || !slices.Equal(o.GetFinalizers(), []string{foreignFinalizer}) {
			r.Fatalf("%s should have its own finalizer, and no other: %v", ref, o)
		}
	}
	r.setFinalizers(finalized, "null")
}

// expectFailures waits until each downstream of a trigger has a failed Cleanup that names the culprit.
func (r *rig) expectFailures(trigger scene.Ref, reason api.Reason, culprit string) {
	r.Helper()
	for _, ref := range r.downstreamsOf(trigger) {
		r.Eventually(func() string {
			cleanups := r.cleanups()
			if slices.ContainsFunc(cleanups, func(c api.Cleanup) bool {
				return lists(c, ref.Name) && c.Status.Phase == api.Failed && c.Status.Reason == reason && strings.Contains(c.Status.Message, culprit)
			}) {
				return ""
			}
			return fmt.Sprintf("no Cleanup of %s failed with %s and names %s%s", ref, reason, culprit, story(cleanups, ref.Name))
		})
	}
}

func (r *rig) setFinalizers(trigger scene.Ref, list string) {
	r.Helper()
	patch := []byte(`{"metadata": {"finalizers": ` + list + `}}`)
	for _, ref := range r.downstreamsOf(trigger) {
		_, err := r.Kube.CoreV1().ConfigMaps(ref.Namespace).Patch(r.Context(), ref.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		r.Must(err)
	}
}

// guard registers a webhook that refuses to delete a trigger's downstreams until allow is called.
func (r *rig) guard(trigger scene.Ref) (allow func()) {
	r.Helper()
	var allowed atomic.Bool
	r.webhook("DELETE", "configmaps", func(request *admissionv1.AdmissionRequest) bool {
		return allowed.Load() || !strings.HasSuffix(request.Name, trigger.Name)
	})
	r.until("the guard refuses", func() bool {
		err := r.Kube.CoreV1().ConfigMaps(trigger.Namespace).Delete(r.Context(), r.DownstreamOf(trigger).Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), "denied the request")
	})
	return func() { allowed.Store(true) }
}
