package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
)

var errRolesChanged = errors.New("aggregated ClusterRoles are still changing")

// keepAggregating stands in for the controller that fills aggregated
// ClusterRoles, since not every control plane comes with a controller manager.
func (c *Cluster) keepAggregating() {
	wait.UntilWithContext(c.life, func(ctx context.Context) {
		version, err := c.aggregate(ctx)
		if err != nil {
			return
		}
		changes, err := c.Kube.RbacV1().ClusterRoles().Watch(ctx, metav1.ListOptions{ResourceVersion: version})
		if err != nil {
			return
		}
		defer changes.Stop()
		<-changes.ResultChan()
	}, 100*time.Millisecond)
}

// WaitRBAC returns when aggregated ClusterRoles reflect the roles that exist.
func (c *Cluster) WaitRBAC(ctx context.Context) error {
	return waitFor(ctx, "ClusterRole aggregation", func(ctx context.Context) error {
		_, stale, err := c.staleRoles(ctx)
		if len(stale) > 0 {
			return errRolesChanged
		}
		return err
	})
}

// aggregate makes one pass, and returns the resourceVersion that it worked from.
func (c *Cluster) aggregate(ctx context.Context) (string, error) {
	version, stale, err := c.staleRoles(ctx)
	for _, role := range stale {
		_, failed := c.Kube.RbacV1().ClusterRoles().Update(ctx, &role, metav1.UpdateOptions{FieldManager: "clusterrole-aggregation-controller"})
		err = errors.Join(err, failed)
	}
	return version, err
}

// staleRoles returns the roles whose rules are out of date, with the right ones.
func (c *Cluster) staleRoles(ctx context.Context) (version string, stale []rbacv1.ClusterRole, err error) {
	roles, err := c.Kube.RbacV1().ClusterRoles().List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", nil, err
	}
	for _, role := range roles.Items {
		if role.AggregationRule == nil {
			continue
		}
		rules, err := aggregatedRules(role, roles.Items)
		if err != nil {
			return "", nil, err
		}
		if !equality.Semantic.DeepEqual(rules, role.Rules) {
			role.Rules = rules
			stale = append(stale, role)
		}
	}
	return roles.ResourceVersion, stale, nil
}

func aggregatedRules(into rbacv1.ClusterRole, all []rbacv1.ClusterRole) ([]rbacv1.PolicyRule, error) {
	var rules []rbacv1.PolicyRule
	for _, s := range into.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&s)
		if err != nil {
			return nil, err
		}
		for _, role := range all {
			if role.Name == into.Name || !selector.Matches(labels.Set(role.Labels)) {
				continue
			}
			for _, rule := range role.Rules {
				if !slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(r, rule) }) {
					rules = append(rules, rule)
				}
			}
		}
	}
	return rules, nil
}
