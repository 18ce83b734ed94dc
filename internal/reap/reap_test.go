package reap

import (
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARefusalNeverQuotesASecret(t *testing.T) {
	for message, want := range map[string]string{
		`admission webhook "guard.example.com" denied the request: hunter2 cannot be deleted`: "guard.example.com",
		`Secret "a" is invalid: data: Invalid value: "hunter2"`:                               "400",
	} {
		err := withoutDetails(&apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusBadRequest, Message: message}})
		if text := err.Error(); strings.Contains(text, "hunter2") || !strings.Contains(text, want) || !Refused(err) {
			t.Errorf("got %q, want a refusal that names %s", text, want)
		}
	}
}

func TestAFullQuotaHasRoomForAReplacement(t *testing.T) {
	for usage, want := range map[string]bool{
		"used: configmaps=5, limited: configmaps=5":                 true,
		"used: configmaps=5, limited: configmaps=3":                 false,
		"used: requests.storage=1Gi, limited: requests.storage=1Gi": false,
	} {
		if got := fitsOnceDeleted(`configmaps "a" is forbidden: exceeded quota: q, requested: configmaps=1, ` + usage); got != want {
			t.Errorf("%s: got %t", usage, got)
		}
	}
}
