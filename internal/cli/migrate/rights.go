package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// rights asks the API server what Kyverno's background controller may do, each question once.
type rights struct {
	s       *snapshot.Snapshot
	answers sync.Map
}

// right has a resource or a path, with a verb in either.
type right struct {
	resource authorizationv1.ResourceAttributes
	path     authorizationv1.NonResourceAttributes
}

// granting is what a Role, a ClusterRole or a binding of either says about rights.
type granting struct {
	RoleRef         rbacv1.RoleRef          `json:"roleRef"`
	Rules           []rbacv1.PolicyRule     `json:"rules"`
	AggregationRule *rbacv1.AggregationRule `json:"aggregationRule"`
}

// mayGenerate includes the API server's rule that nobody grants a right that they lack, unless they may bind or escalate.
func (r *rights) mayGenerate(ctx context.Context, object *unstructured.Unstructured, serverSideApply bool) (bool, error) {
	kind, _ := r.s.Catalog.ByKind(object.GroupVersionKind().GroupKind())
	namespace := object.GetNamespace()
	write := rbacv1.PolicyRule{APIGroups: []string{kind.Group}, Resources: []string{kind.Resource}, Verbs: []string{"create"}}
	if serverSideApply {
		write.Verbs = append(write.Verbs, "patch")
	}
	if may, err := r.holds(ctx, namespace, write); !may || kind.Group != rbacv1.GroupName {
		return may, err
	}
	var grant granting
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &grant); err != nil {
		return false, err
	}
	exempt, role := write, grant.RoleRef
	if exempt.Verbs = []string{"escalate"}; role.Name != "" {
		exempt.Verbs, exempt.Resources, exempt.ResourceNames = []string{"bind"}, []string{strings.ToLower(role.Kind) + "s"}, []string{role.Name}
	}
	if may, err := r.holds(ctx, namespace, exempt); may || err != nil {
		return may, err
	}
	if role.Name != "" {
		home := map[string]string{"Role": namespace}[role.Kind]
		bound, err := r.s.Reader.Get(ctx, rbacv1.SchemeGroupVersion.WithResource(exempt.Resources[0]), home, role.Name)
		if bound == nil {
			return false, err
		} else if err := runtime.DefaultUnstructuredConverter.FromUnstructured(bound.Object, &grant); err != nil {
			return false, err
		}
	} else if all := []string{"*"}; grant.AggregationRule != nil {
		grant.Rules = []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
	}
	return r.holds(ctx, namespace, grant.Rules...)
}

// holds reports whether Kyverno has every right of the rules in a namespace, or in all.
func (r *rights) holds(ctx context.Context, namespace string, rules ...rbacv1.PolicyRule) (bool, error) {
	for _, rule := range rules {
		for _, one := range rightsOf(rule) {
			// The answer for all namespaces serves every object.
			may, err := r.ask(ctx, one)
			if one.resource.Namespace = namespace; !may && err == nil && one.path.Verb == "" {
				may, err = r.ask(ctx, one)
			}
			if !may {
				return false, err
			}
		}
	}
	return true, nil
}

func rightsOf(rule rbacv1.PolicyRule) (all []right) {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	for _, verb := range rule.Verbs {
		for _, path := range rule.NonResourceURLs {
			all = append(all, right{path: authorizationv1.NonResourceAttributes{Verb: verb, Path: path}})
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				resource, subresource, _ := strings.Cut(resource, "/")
				for _, name := range names {
					all = append(all, right{resource: authorizationv1.ResourceAttributes{Verb: verb, Group: group, Resource: resource, Subresource: subresource, Name: name}})
				}
			}
		}
	}
	return all
}

func (r *rights) ask(ctx context.Context, question right) (bool, error) {
	if may, known := r.answers.Load(question); known {
		return may.(bool), nil
	}
	account := r.s.Kyverno().BackgroundUser
	home, _, _ := serviceaccount.SplitUsername(account)
	spec := authorizationv1.SubjectAccessReviewSpec{User: account, Groups: slices.Concat(serviceaccount.MakeGroupNames(home), []string{user.AllAuthenticated})}
	if question.path.Verb != "" {
		spec.NonResourceAttributes = &question.path
	} else {
		spec.ResourceAttributes = &question.resource
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	review, err := r.s.Kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("creating a SubjectAccessReview: %w", err)
	}
	r.answers.Store(question, review.Status.Allowed)
	return review.Status.Allowed, nil
}
