package kyverno

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
)

const defaultConfigMap = "kyverno"

// config is the part of Kyverno's ConfigMap that matters here.
type config struct {
	filters         ResourceFilters
	selectors       selectors
	matchConditions []admissionregistrationv1.MatchCondition
	excluded        []Requester
}

type selectors struct {
	Namespace *metav1.LabelSelector `json:"namespaceSelector"`
	Object    *metav1.LabelSelector `json:"objectSelector"`
}

func configOf(c *corev1.ConfigMap, _ *config) config {
	return config{
		filters:         ParseFilters(c.Data["resourceFilters"]),
		selectors:       decoded[selectors](c.Data["webhooks"]),
		matchConditions: decoded[[]admissionregistrationv1.MatchCondition](c.Data["matchConditions"]),
		excluded:        excludedBy(c.Data),
	}
}

// decoded drops all of a key that does not parse, as Kyverno does.
func decoded[T any](text string) (none T) {
	var value T
	if json.Unmarshal([]byte(text), &value) != nil {
		return none
	}
	return value
}

// SelectsNamespace reports whether Kyverno's webhooks hear of a namespace with these labels, and of what is in it.
func (s Settings) SelectsNamespace(set labels.Set) bool {
	return selects(s.WebhookNamespaceSelector, set)
}

// SelectsObject reports whether they hear of an object with these labels.
func (s Settings) SelectsObject(set labels.Set) bool { return selects(s.WebhookObjectSelector, set) }

// selects is true for an invalid selector: the API server refuses the webhook, so it excludes nothing that we know of.
func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err != nil || parsed.Matches(set)
}

// Requester is a pattern for a username, a group, a role or a cluster role.
type Requester struct{ Kind, Pattern string }

// excludedBy reads the four lists. An entry that starts with "!" takes requests back in, and wins over every exclusion.
func excludedBy(data map[string]string) (all []Requester) {
	for _, list := range []struct{ key, kind string }{
		{"excludeUsernames", "user"}, {"excludeGroups", "group"}, {"excludeRoles", "role"}, {"excludeClusterRoles", "cluster role"},
	} {
		var excluded, included []string
		for entry := range strings.SplitSeq(data[list.key], ",") {
			if pattern, back := strings.CutPrefix(strings.TrimSpace(entry), "!"); back {
				included = append(included, strings.TrimSpace(pattern))
			} else if pattern != "" {
				excluded = append(excluded, pattern)
			}
		}
		includes := func(name string) bool {
			// A "?" would match the "*" of a pattern, which stands for more than one character.
			return slices.ContainsFunc(included, func(in string) bool {
				return in == name || (glob(in, name) && (!strings.Contains(in, "?") || !strings.Contains(name, "*")))
			})
		}
		if (list.kind == "user" && includes("*")) || (list.kind == "group" && includes(user.AllAuthenticated)) {
			return nil
		}
		for _, pattern := range slices.DeleteFunc(excluded, includes) {
			all = append(all, Requester{list.kind, pattern})
		}
	}
	return all
}

// createdByNodes is what the Node authorizer lets a kubelet create, apart from mirror Pods.
var createdByNodes = []string{
	"nodes", "events", "events.events.k8s.io", "leases.coordination.k8s.io", "csinodes.storage.k8s.io", "resourceslices.resource.k8s.io",
	"certificatesigningrequests.certificates.k8s.io", "podcertificaterequests.certificates.k8s.io",
}

// ExcludedWriters names those whose requests Kyverno ignores, and who could have written an object.
// The group system:nodes, which a default install excludes, can write few kinds.
func (s Settings) ExcludedWriters(resource schema.GroupResource, mirrorPod bool) (names []string) {
	for _, r := range s.Excluded {
		if r != (Requester{"group", user.NodesGroup}) || mirrorPod || slices.Contains(createdByNodes, resource.String()) {
			names = append(names, fmt.Sprintf("the %s %q", r.Kind, r.Pattern))
		}
	}
	return names
}
