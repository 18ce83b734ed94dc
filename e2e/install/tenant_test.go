package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// Kyverno deletes neither object when asked to, and puts each back when it is deleted.
const tenantTemplate = `
apiVersion: v1
kind: Namespace
metadata: {name: NAME}
---
apiVersion: policies.kyverno.io/v1
kind: NamespacedGeneratingPolicy
metadata: {name: NAME, namespace: NAME}
spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints:
    objectSelector: {matchLabels: {access: edit}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [serviceaccounts]}]
  generate:
    - expression: >-
        generator.Apply([{"apiVersion": dyn("v1"), "kind": dyn("Secret"), "metadata": dyn({"name": object.metadata.name})}])
    - expression: >-
        generator.Apply([{"apiVersion": dyn("rbac.authorization.k8s.io/v1"), "kind": dyn("RoleBinding"), "metadata": dyn({"name": object.metadata.name}),
          "roleRef": dyn({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"}),
          "subjects": dyn([{"kind": "ServiceAccount", "name": string(object.metadata.name), "namespace": "NAME"}])}])
`

var tenantKinds = []string{"secret", "rolebinding"}

// newTenant makes a namespace with a policy of its own, and its triggers "leaving" and "staying".
func (s site) newTenant(name string) string {
	s.Helper()
	s.must(s.Apply(s.Context(), strings.ReplaceAll(tenantTemplate, "NAME", name)))
	s.Cleanup(func() {
		_, _, err := s.Kubectl(context.Background(), "-n", name, "delete", "namespacedgeneratingpolicy", name)
		s.must(err)
	})
	s.must(s.WaitPolicy(s.Context(), name, name))
	for _, trigger := range []string{"leaving", "staying"} {
		s.must(s.Apply(s.Context(), fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, namespace: %s, labels: {access: edit}}}", trigger, name)))
		s.eventually("Kyverno has generated for "+trigger, func() error {
			if uids := s.uids(name, trigger); len(uids) < len(tenantKinds) {
				return fmt.Errorf("there are %d objects", len(uids))
			}
			return nil
		})
	}
	s.must(s.Drain(s.Context()))
	return name
}

// uids are those of a trigger's downstreams.
func (s site) uids(tenant, trigger string) []string {
	s.Helper()
	return strings.Fields(s.kubectl("-n", tenant, "get", strings.Join(tenantKinds, ","), "--field-selector=metadata.name="+trigger, "-o", "jsonpath={.items[*].metadata.uid}"))
}

// revoke checks that the downstreams of "leaving" go for good, and that the others stay.
func (s site) revoke(tenant string) {
	s.Helper()
	staying := s.uids(tenant, "staying")
	s.kubectl("-n", tenant, "label", "serviceaccount", "leaving", "access-")
	s.eventually("the orphans are gone for good", func() error {
		phases := s.kubectl("-n", cluster.Namespace, "get", "cleanups", "-o", `jsonpath={.items[?(@.spec.trigger.namespace=="`+tenant+`")].status.phase}`)
		s.must(s.Drain(s.Context()))
		if left := s.uids(tenant, "leaving"); len(left) > 0 || !strings.Contains(phases, "Done") {
			return fmt.Errorf("%d are there, and the Cleanups are %q", len(left), phases)
		}
		return nil
	})
	s.unchanged(tenant, staying)
}

func (s site) waitGone(tenant string, uids []string) {
	s.Helper()
	s.eventually("the objects are freed", func() error {
		if slices.ContainsFunc(s.uids(tenant, "leaving"), func(uid string) bool { return slices.Contains(uids, uid) }) {
			return fmt.Errorf("some of %v are there", uids)
		}
		return nil
	})
}

func (s site) unchanged(tenant string, staying []string) {
	s.Helper()
	if now := s.uids(tenant, "staying"); !slices.Equal(now, staying) {
		s.Errorf("the wanted downstreams went from %v to %v", staying, now)
	}
}
