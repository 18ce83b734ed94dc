package snapshot

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// AsKyverno returns a client for dry runs under the account of Kyverno's background controller. It returns nil
// if the person may not impersonate that account, or has chosen another one with --as.
func (s *Snapshot) AsKyverno(ctx context.Context) dynamic.Interface {
	user := s.Kyverno().BackgroundUser
	if as := s.config.Impersonate.UserName; as == user {
		return s.Reader.Dynamic
	} else if as != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	namespace, name, _ := serviceaccount.SplitUsername(user)
	review, err := s.Kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "impersonate", Resource: "serviceaccounts", Namespace: namespace, Name: name},
	}}, metav1.CreateOptions{})
	if err != nil || !review.Status.Allowed {
		return nil
	}
	config := rest.CopyConfig(s.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	if client, err := dynamic.NewForConfig(config); err == nil {
		return client
	}
	return nil
}

// AsPerson is the connection of the person who runs the command. One who passes --as to get
// past label protection acts as Kyverno, which may write no Cleanup and is not who did it.
func (s *Snapshot) AsPerson() *rest.Config {
	config := rest.CopyConfig(s.config)
	if config.Impersonate.UserName == s.Kyverno().BackgroundUser {
		config.Impersonate = rest.ImpersonationConfig{}
	}
	return config
}
