package server

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// preflight turns the usual mistakes of a first run into one line that names the fix.
func (s *server) preflight(ctx context.Context, cleanups *records.Client) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	const grant = "grant gpol-reaper the chart's RBAC"
	one := metav1.ListOptions{Limit: 1}
	for _, n := range []struct{ name, fix string }{
		{s.KyvernoNamespace, "set --kyverno-namespace to the namespace that Kyverno runs in"},
		{s.Namespace, "create it, or set --namespace to the namespace for gpol-reaper's own records"},
	} {
		if _, err := s.Kube.CoreV1().Namespaces().Get(ctx, n.name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return fmt.Errorf("namespace %q does not exist: %s", n.name, n.fix)
		} else if err != nil {
			return fmt.Errorf("%w: %s", err, grant)
		}
	}
	if _, err := cleanups.List(ctx, one); apierrors.IsNotFound(err) {
		return fmt.Errorf("the CRD cleanups.%s is not installed: run `gpol-reaper crds | kubectl apply -f -`", api.GroupVersion.Group)
	} else if err != nil {
		return fmt.Errorf("%w: %s", err, grant)
	}
	kind, _ := s.Catalog.ByKind(policies.ClusterKind)
	if _, err := s.Reader.Metadata.Resource(kind.Preferred()).List(ctx, one); err != nil {
		return fmt.Errorf("%w: %s", err, grant)
	}
	return nil
}
