package kube_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

func TestOnlyANotFoundThatNamesTheObjectMeansGone(t *testing.T) {
	widgets := schema.GroupResource{Group: "example.com", Resource: "widgets"}
	if !kube.Gone(fmt.Errorf("reading: %w", apierrors.NewNotFound(widgets, "a")), "a") {
		t.Error("the API server's own NotFound should mean gone")
	}
	for name, err := range map[string]error{
		"none":           nil,
		"another object": apierrors.NewNotFound(widgets, "b"),
		// client-go fills in the name that it asked for.
		"a proxy's 404":    apierrors.NewGenericServerResponse(http.StatusNotFound, "GET", widgets, "a", "404 page not found", 0, true),
		"unserved version": &apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Details: &metav1.StatusDetails{}}},
		"forbidden":        apierrors.NewForbidden(widgets, "a", errors.New("no")),
	} {
		if kube.Gone(err, "a") {
			t.Errorf("%s should not mean gone", name)
		}
	}
}
