package install

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// lastRelease is the commit of the last release.
const lastRelease = "64ce410"

// lastChart unpacks the last release's chart. The kubelet runs today's binary under it.
func (s site) lastChart() string {
	s.Helper()
	dir := s.TempDir()
	archive := filepath.Join(dir, "chart.tgz")
	git := exec.CommandContext(s.Context(), "git", "-C", cluster.Root(), "archive", "--prefix=gpol-reaper/", "--output", archive, lastRelease+":manifests/chart")
	if out, err := git.CombinedOutput(); err != nil {
		s.Fatalf("the last release is not in this clone; run `git fetch --unshallow`: %v\n%s", err, out)
	}
	return archive
}

func (s site) gates(operations string) {
	s.Helper()
	s.eventually("the gate gets "+operations, func() error {
		hooks := s.webhookConfiguration().Webhooks
		gate := slices.IndexFunc(hooks, func(hook admissionregistrationv1.ValidatingWebhook) bool { return hook.Name == "gate.gpol-reaper.io" })
		if rules := hooks[max(0, gate)].Rules; len(rules) == 0 || fmt.Sprint(rules[0].Operations) != operations {
			return fmt.Errorf("its rules are %v", rules)
		}
		return nil
	})
}

func TestUpgradeFromTheLastRelease(t *testing.T) {
	s := newSite(t)
	// An uninstall keeps the CRD, and the last release never met today's.
	s.kubectl("delete", "crd", crdName, "--ignore-not-found")
	j := s.newJob("upgrade")
	before, after := s.newTenant("before-upgrade"), s.newTenant("after-upgrade")

	s.step("the new binary cleans up under the old chart", func(s site) {
		s.helm("install", s.lastChart(), "--set", "certManager.enabled=false", "--wait")
		s.finish(j)
		s.revoke(before)
		// Its CRD cannot record a refused deletion.
		s.gates("[CREATE]")
	})

	s.step("with the old chart's values", func(s site) {
		s.helm("upgrade", cluster.Chart(), "--reuse-values", "--set", "image.tag=next", "--wait")
		s.gates("[CREATE DELETE]")
		s.must(s.cleanedUp(j))
		s.mayDo(true)
		s.revoke(after)
	})

	s.step("with the new chart's defaults", func(s site) {
		s.keepsWebhook(func() { s.helm("upgrade", cluster.Chart(), "--set", "certManager.enabled=false", "--wait") })
		if args := s.kubectl("-n", cluster.Namespace, "get", "deployment", release, "-o", "jsonpath={..args}"); !strings.Contains(args, "--gate=all") {
			s.Errorf("the arguments are %s", args)
		}
		s.untouched(j.staying)
	})
}

func TestLeftoversOfTheLastRelease(t *testing.T) {
	for name, free := range map[string]func(site){
		"server": func(s site) { s.installLeastPrivilege() },
		"uninstall": func(s site) {
			s.installLeastPrivilege("--set", "replicas=0")
			_, _, err := s.Helm(s.Context(), "uninstall", release)
			s.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			tenant := s.newTenant("stuck-" + name)
			// Kyverno writes the objects once more for this update, which takes their finalizers off. The first one shows when.
			for _, kind := range tenantKinds {
				s.kubectl("-n", tenant, "patch", kind, "leaving", "--type=merge", "-p", `{"metadata":{"finalizers":["example.com/mark"]}}`)
			}
			s.kubectl("-n", tenant, "label", "serviceaccount", "leaving", "access-")
			s.eventually("Kyverno has written them", func() error {
				if left := s.kubectl("-n", tenant, "get", strings.Join(tenantKinds, ","), "-o", "jsonpath={..finalizers}"); left != "" {
					return fmt.Errorf("they have %s", left)
				}
				return nil
			})
			s.must(s.Drain(s.Context()))
			// The last release got this far, and was then refused its change of a label.
			for _, kind := range tenantKinds {
				s.kubectl("-n", tenant, "patch", kind, "leaving", "--type=merge", "-p", `{"metadata":{"finalizers":["gpol-reaper.io/disown"]}}`)
				s.kubectl("-n", tenant, "delete", kind, "leaving", "--wait=false")
			}
			stuck, staying := s.uids(tenant, "leaving"), s.uids(tenant, "staying")
			if len(stuck) != len(tenantKinds) {
				t.Fatalf("only %v are stuck", stuck)
			}

			free(s)
			s.waitGone(tenant, stuck)
			s.unchanged(tenant, staying)
		})
	}
}
