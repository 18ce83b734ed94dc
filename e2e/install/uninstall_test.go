package install

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// handsOff keeps the servers from tidying up themselves, which would prove
// nothing about the Job.
const handsOff = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: hands-off}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["", kyverno.io]
        apiVersions: ["*"]
        operations: [UPDATE, DELETE]
        resources: [secrets, updaterequests, updaterequests/status]
  validations: [{expression: "request.userInfo.username != '` + account + `'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: hands-off}
spec: {policyName: hands-off, validationActions: [Deny]}
`

func (s site) uninstall(j job) {
	s.must(s.Apply(s.Context(), handsOff))
	defer s.kubectl("delete", "validatingadmissionpolicybinding", "hands-off")
	s.eventually("the servers are kept away", func() error {
		_, _, err := s.Kubectl(s.Context(), "-n", j.staying.Namespace, "delete", "secret", j.staying.Name, "--dry-run=server", "--as", account)
		if !strings.Contains(fmt.Sprint(err), "hands-off") {
			return fmt.Errorf("their delete gave: %w", err)
		}
		return nil
	})

	// What the last release leaves if it is stopped halfway through a cleanup.
	const theirs = "example.com/theirs"
	s.kubectl("-n", j.staying.Namespace, "patch", "secret", j.staying.Name, "--type=merge", "-p", `{"metadata":{"finalizers":["gpol-reaper.io/disown","`+theirs+`"]}}`)
	s.must(s.Client.Create(s.Context(), urwriter.Request{Policy: j.policy}.Manifest(cluster.KyvernoNamespace, "stranded")))

	_, _, err := s.Helm(s.Context(), "uninstall", release)
	s.must(err)

	if got := s.untouched(j.staying).Finalizers; !slices.Equal(got, []string{theirs}) {
		s.Errorf("the downstream has the finalizers %v, want only %s", got, theirs)
	}
	kinds := "validatingwebhookconfigurations,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,services,deployments,jobs,certificates,issuers,updaterequests"
	for name := range strings.Lines(s.kubectl("get", kinds, "--all-namespaces", "-o", "name")) {
		if strings.Contains(name, release) || strings.Contains(name, "stranded") {
			s.Errorf("left behind: %s", name)
		}
	}
	s.must(s.cleanedUp(j))
}
