package dashboard

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const (
	// An open page polls, so a pass is remembered. This is also how long a revoked token still works.
	passLifetime  = 10 * time.Second
	maxPasses     = 1024
	reviewTimeout = 10 * time.Second
)

// tokenCheck admits those who could list the Cleanups with kubectl.
type tokenCheck struct {
	kube      kubernetes.Interface
	namespace string
	passed    *cache.LRUExpireCache
}

func newTokenCheck(kube kubernetes.Interface, namespace string) tokenCheck {
	return tokenCheck{kube, namespace, cache.NewLRUExpireCache(maxPasses)}
}

func (t tokenCheck) check(r *http.Request) error {
	fields := strings.Fields(r.Header.Get("Authorization"))
	if len(fields) != 2 || !strings.EqualFold(fields[0], "Bearer") {
		return refuse(http.StatusUnauthorized, `Send a Kubernetes token in the header "Authorization: Bearer TOKEN". "kubectl create token" makes one for a ServiceAccount.`)
	}
	key := sha256.Sum256([]byte(fields[1]))
	if _, ok := t.passed.Get(key); ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), reviewTimeout)
	defer cancel()
	user, err := t.authenticate(ctx, fields[1])
	if err != nil {
		return err
	}
	if err := t.authorize(ctx, user); err != nil {
		return err
	}
	t.passed.Add(key, struct{}{}, passLifetime)
	return nil
}

func (t tokenCheck) authenticate(ctx context.Context, token string) (authenticationv1.UserInfo, error) {
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	review, err := t.kube.AuthenticationV1().TokenReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return authenticationv1.UserInfo{}, fmt.Errorf("create a TokenReview: %w", err)
	}
	if !review.Status.Authenticated {
		return authenticationv1.UserInfo{}, refuse(http.StatusUnauthorized, "The API server does not accept this token.")
	}
	return review.Status.User, nil
}

func (t tokenCheck) authorize(ctx context.Context, user authenticationv1.UserInfo) error {
	extra := map[string]authorizationv1.ExtraValue{}
	for key, values := range user.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	group := v1alpha1.GroupVersion.Group
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: extra,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: t.namespace, Verb: "list", Group: group, Resource: "cleanups"},
	}}
	review, err := t.kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("create a SubjectAccessReview: %w", err)
	}
	if !review.Status.Allowed {
		return refuse(http.StatusForbidden, "User %q may not list cleanups.%s in the namespace %s, which the dashboard requires.", user.Username, group, t.namespace)
	}
	return nil
}
