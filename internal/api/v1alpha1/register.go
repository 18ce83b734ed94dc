// Package v1alpha1 defines the Cleanup resource: the record, the queue and the
// history of everything that gpol-reaper does. Clusters store these, so fields
// may be added but never renamed or removed.
//
// +kubebuilder:object:generate=true
// +groupName=gpol-reaper.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is where Cleanups are served.
var GroupVersion = schema.GroupVersion{Group: "gpol-reaper.io", Version: "v1alpha1"}

// AddToScheme registers Cleanup and CleanupList.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Cleanup{}, &CleanupList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
