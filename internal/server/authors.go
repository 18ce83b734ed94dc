package server

import (
	"encoding/json"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// author hands the user of an update to whoever records that kind of update. It makes no call.
func (s *server) author(request *admissionv1.AdmissionRequest) (warnings []string) {
	kind, user, dryRun := schema.GroupVersionKind(request.Kind), request.UserInfo.Username, ptr.Deref(request.DryRun, false)
	if kind == api.GroupVersion.WithKind("Cleanup") {
		var before, after api.Cleanup
		if json.Unmarshal(request.OldObject.Raw, &before) != nil || json.Unmarshal(request.Object.Raw, &after) != nil {
			return nil
		}
		return s.approvals.Review(&before, &after, user, dryRun)
	}
	var before metav1.PartialObjectMetadata
	if dryRun || json.Unmarshal(request.OldObject.Raw, &before) != nil {
		return nil
	}
	if kind.GroupKind() == (schema.GroupKind{Kind: "Namespace"}) {
		s.nominator.NamespaceReviewed(before.Name, before.ResourceVersion, user)
	}
	var after metav1.PartialObjectMetadata
	if user != s.Kyverno().BackgroundUser && json.Unmarshal(request.Object.Raw, &after) == nil {
		s.keeper.Review(s.Index.Parse(kind, &before), s.Index.Parse(kind, &after))
	}
	return nil
}
