package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// Whatever the mode. Each is "verb resource.group namespace/name".
var (
	always = []string{
		"patch validatingwebhookconfigurations.admissionregistration.k8s.io /gpol-reaper",
		"create updaterequests.kyverno.io kyverno/",
		"watch validatingwebhookconfigurations.admissionregistration.k8s.io /kyverno-resource-validating-webhook-cfg",
		"watch deployments.apps kyverno/",
		"watch configmaps kyverno/",
	}
	never = []string{
		"patch validatingwebhookconfigurations.admissionregistration.k8s.io /kyverno-resource-validating-webhook-cfg",
		"create validatingwebhookconfigurations.admissionregistration.k8s.io /",
		"patch mutatingwebhookconfigurations.admissionregistration.k8s.io /gpol-reaper",
		"delete deployments.apps default/",
		"update leases.coordination.k8s.io kyverno/kyverno",
	}
)

func TestDefaultRBAC(t *testing.T) {
	s := newSite(t)
	s.must(s.InstallReaper(t.Context()))
	s.mayDo(true, "delete secrets default/", "list rolebindings.rbac.authorization.k8s.io /", "list deployments.apps /")

	s.step("follows a later grant to Kyverno", func(s site) {
		const request = "delete widgets.example.com default/"
		s.mayDo(false, request)
		s.must(s.Apply(s.Context(), `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
  metadata: {name: widgets, labels: {rbac.kyverno.io/aggregate-to-background-controller: "true"}},
  rules: [{apiGroups: [example.com], resources: [widgets], verbs: [delete]}]}`))
		s.mayDo(true, request)
	})

	s.step("without the roles of Kyverno's chart", func(s site) {
		const request = "create generatingpolicies.policies.kyverno.io /"
		s.mayDo(true, request)
		s.helm("upgrade", cluster.Chart(), "--set", "replicas=0", "--set-json",
			`rbac.kyvernoRoleSelectors=[{"matchLabels":{"rbac.kyverno.io/aggregate-to-background-controller":"true"}}]`)
		s.mayDo(false, request, "create configmaps default/")
		s.mayDo(true, "delete secrets default/", "delete configmaps default/")
	})
}

func TestLeastPrivilege(t *testing.T) {
	s := newSite(t)
	j, tenant := s.newJob("least"), s.newTenant("least-tenant")
	s.installLeastPrivilege()
	s.mayDo(false, "create secrets default/", "update secrets default/", "update rolebindings.rbac.authorization.k8s.io default/",
		"list configmaps default/", "delete configmaps default/", "list pods /", "create generatingpolicies.policies.kyverno.io /")
	s.finish(j)
	s.step("least-privilege-rolebinding", func(s site) { s.revoke(tenant) })
}

// installLeastPrivilege gives the chart no more than what `gpol-reaper rbac` prints.
func (s site) installLeastPrivilege(args ...string) {
	s.Helper()
	values, err := exec.CommandContext(s.Context(), cluster.Binary(), "rbac", "--kubeconfig", s.Kubeconfig, "-o", "values").Output()
	s.must(err)
	path := filepath.Join(s.TempDir(), "rbac.yaml")
	s.must(os.WriteFile(path, values, 0o600))
	s.helm("install", cluster.Chart(), append(args, "--set", "certManager.enabled=false", "--values", path, "--wait")...)
	s.mayDo(false, "bind clusterroles.rbac.authorization.k8s.io /edit")
}

// mayDo checks requests of the chart's ServiceAccount, and those that no mode changes.
func (s site) mayDo(want bool, requests ...string) {
	s.Helper()
	for allowed, requests := range map[bool][]string{true: always, false: never} {
		s.waitAccess(allowed, requests)
	}
	s.waitAccess(want, requests)
}

func (s site) waitAccess(want bool, requests []string) {
	s.Helper()
	for _, request := range requests {
		words := strings.Fields(request)
		attributes := &authorizationv1.ResourceAttributes{Verb: words[0]}
		attributes.Resource, attributes.Group, _ = strings.Cut(words[1], ".")
		attributes.Namespace, attributes.Name, _ = strings.Cut(words[2], "/")
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: account, ResourceAttributes: attributes,
		}}
		s.eventually(fmt.Sprintf("%q has allowed=%t", request, want), func() error {
			answer, err := s.Kube.AuthorizationV1().SubjectAccessReviews().Create(s.Context(), review, metav1.CreateOptions{})
			if err == nil && answer.Status.Allowed != want {
				return fmt.Errorf("it has not: %s", answer.Status.Reason)
			}
			return err
		})
	}
}
