package rbac

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// Checker asks the API server what we may do, once for each question. Make a new one to ask again.
type Checker struct {
	client  authorizationclient.SelfSubjectAccessReviewInterface
	answers map[authorizationv1.ResourceAttributes]bool
}

// NewChecker returns a Checker.
func NewChecker(client authorizationclient.SelfSubjectAccessReviewInterface) *Checker {
	return &Checker{client, map[authorizationv1.ResourceAttributes]bool{}}
}

// Missing returns the needs that are not granted across the cluster.
func (c *Checker) Missing(ctx context.Context, needs Needs) ([]report.Permission, error) {
	missing := Needs{}
	for resource, verbs := range needs {
		for _, verb := range verbs {
			allowed, err := c.allowed(ctx, authorizationv1.ResourceAttributes{Group: resource.Group, Resource: resource.Resource, Verb: verb})
			if err != nil {
				return nil, fmt.Errorf("asking for our own permissions: %w", err)
			}
			if !allowed {
				missing.add(resource, verb)
			}
		}
	}
	return missing.Permissions(), nil
}

func (c *Checker) allowed(ctx context.Context, question authorizationv1.ResourceAttributes) (bool, error) {
	if allowed, known := c.answers[question]; known {
		return allowed, nil
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	review, err := c.client.Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &question},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	c.answers[question] = review.Status.Allowed
	return review.Status.Allowed, nil
}
