package cli_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/audit"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

func (o operator) audit(code int, args ...string) audit.Report {
	o.Helper()
	return decode[audit.Report](o, o.run(code, append([]string{"audit", "-o", "json"}, args...)...))
}

func (o operator) same(want map[string]string, got []report.Finding) {
	o.Helper()
	if diff := cmp.Diff(want, fates(got), cmpopts.EquateEmpty()); diff != "" {
		o.Errorf("-want +got:\n%s", diff)
	}
}

// reader lets a user get and list, and never watch or write.
func (o operator) reader(user, groups, resources string) string {
	o.Manifest(fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [{apiGroups: [%[2]s], resources: [%[3]s], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[1]s}]
`, user, groups, resources))
	o.Eventually(func() string {
		if _, _, err := o.Kubectl(o.Context(), "get", "namespaces", "--as", user); err != nil {
			return err.Error()
		}
		return ""
	})
	return "--as=" + user
}

func auditBeforeInstall(o operator) {
	r := o.audit(1, o.reader("auditor", "'*'", "'*'"))
	o.same(allOrphans(), r.Orphans)
	o.same(undecided, r.Undecided)
	if !r.Complete || len(r.Unseen)+len(r.Notes) > 0 {
		o.Errorf("a reader of everything missed something: %v %v", r.Unseen, r.Notes)
	}
	o.says(o.run(1, "audit").stdout,
		"ConfigMap cli-left/plain plain Namespace cli-left delete TriggerUnmatched",
		"Undecided, and so kept:", "16 orphans: serve would delete 1, hold 14 for approval and keep 1. 1 undecided.")
	if got := fates(o.audit(1, "--hold-kinds=ConfigMap").Orphans); got["PersistentVolumeClaim cli-left/data"] != "delete TriggerUnmatched" {
		o.Errorf("--hold-kinds has no effect: %v", got)
	}
}

func auditOneNamespace(o operator) {
	o.same(leftOrphans, o.audit(1, "-n", "cli-left").Orphans)
	o.says(o.run(0, "audit", "-n", "default").stdout, "No orphans in namespace default.")
	o.says(o.run(0, "audit", "-n", "cli-stays").stdout, "No proven orphans", "1 undecided")
	o.fails([]string{"audit", "-n", "cli-lfet"}, `namespace "cli-lfet" does not exist`)
}

func auditRestricted(o operator) {
	const groups, policies = "'', policies.kyverno.io", "generatingpolicies, namespacedgeneratingpolicies, policyexceptions, namespaces"
	r := o.audit(1, o.reader("enough", groups, policies+", configmaps, serviceaccounts, persistentvolumeclaims"))
	o.same(allOrphans(), r.Orphans)
	if i := slices.IndexFunc(r.Unseen, func(u report.Unseen) bool { return u.Resource == "secrets" }); i < 0 || r.Unseen[i].Needed {
		o.Errorf("secrets should be unseen and not needed: %v", r.Unseen)
	}

	out := o.run(2, "audit", o.reader("blind", groups, policies+", serviceaccounts"))
	o.says(out.stdout, "Could not list configmaps, which a policy needs", "It is not known whether there are orphans")
	o.says(out.stderr, "incomplete", "configmaps, persistentvolumeclaims")

	// A trigger that cannot be read is not one that is gone.
	r = o.audit(2, "-n", "cli-flood", o.reader("no-triggers", groups, policies+", configmaps, persistentvolumeclaims"))
	if len(r.Orphans) > 0 || len(r.Undecided) != flood || r.Complete {
		o.Errorf("got %d orphans and %d undecided", len(r.Orphans), len(r.Undecided))
	}
	o.fails([]string{"audit", o.reader("no-policies", "''", "'*'")}, "the policies could not be read", "forbidden")
}

func auditDrafts(o operator) {
	preview := func(code int, draft string) audit.Report {
		o.Helper()
		return decode[audit.Report](o, o.pipe(draft, code, "audit", "-f", "-", "-o", "json"))
	}
	stored, _, err := o.Kubectl(o.Context(), "get", "generatingpolicy", "plain", "-o", "yaml")
	o.Must(err)
	o.says(o.pipe(stored, 0, "audit", "-f", "-").stdout, "No new orphans from applying plain.")

	// The edit keeps the stored UID and generation.
	r := preview(1, strings.ReplaceAll(stored, "== 'on'", "== 'yes'"))
	o.same(map[string]string{"ConfigMap cli-stays/plain": "delete TriggerUnmatched"}, r.Orphans)
	o.same(nil, r.Undecided)
	o.says(strings.Join(r.Notes, " "), "Kyverno itself may delete")

	synchronized := loose
	synchronized.Unsynchronized = false
	r = preview(1, synchronized.YAML())
	o.same(nil, r.Orphans)
	o.same(map[string]string{"ConfigMap cli-left/loose": "delete TriggerUnmatched"}, r.Escalated)

	tenant := scene.Policy{Name: "tenant", Namespace: "unset", Resource: "serviceaccounts"}.YAML()
	o.says(o.pipe(strings.Replace(tenant, ", namespace: unset", "", 1), 0, "audit", "-f", "-", "-n", "cli-stays").stdout, "applying cli-stays/tenant")

	broken := scene.Policy{Name: "plain", Conditions: []string{"object.("}}
	o.says(o.pipe(broken.YAML(), 2, "audit", "-f", "-").stderr, "standard input: policy plain: spec.matchConditions[0].expression")
}

func auditOfARepository(o operator) {
	stored, _, err := o.Kubectl(o.Context(), "get", "generatingpolicy", "plain", "-o", "yaml")
	o.Must(err)
	unsynchronized := regexp.MustCompile(`(synchronize:\s+enabled:) true`).ReplaceAllString(stored, "$1 false")
	o.says(o.pipe(unsynchronized, 1, "audit", "-f", "-", "--fail-on=cleanup-ends").stdout, "This ends cleanup under policy plain")

	fresh := scene.Policy{Name: "fresh", Conditions: []string{"object.metadata.name == 'cli-stays'"}, GenerateExisting: true}.YAML()
	o.says(o.pipe(fresh, 0, "audit", "-f", "-").stdout, "ConfigMap cli-stays/fresh fresh Namespace cli-stays generate", "1 newly wanted")

	doubt := scene.Policy{Name: "doubt", Conditions: []string{"object.metadata.name == 'cli-left'"},
		Generate: "generator.Apply(object.metadata.name, " + scene.ConfigMaps("request.userInfo.username") + ")", Operations: "UPDATE", Unsynchronized: true}
	o.Manifest(doubt.YAML())
	doubt.Conditions = []string{"object.metadata.name == 'none'"}
	if released := fates(decode[audit.Report](o, o.pipe(doubt.YAML(), 1, "audit", "-f", "-", "-o", "json")).Escalated); released["ConfigMap cli-left/plain"] != "delete TriggerUnmatched" {
		o.Errorf("mending a policy that may share an object releases %v", released)
	}

	renamed := strings.Replace(stored, "\n  name: plain\n", "\n  name: renamed\n", 1)
	r := decode[audit.Report](o, o.pipe(renamed, 1, "audit", "-f", "-", "--whole-set", "--fail-on=unadopted", "-o", "json"))
	o.same(map[string]string{"ConfigMap cli-stays/plain": "adopt PolicyGone"}, r.Unadopted)
	if !slices.Contains(r.Deleted, "plain") {
		o.Errorf("it takes %v for deleted", r.Deleted)
	}
	for _, command := range []string{"backfill", "adopt", "prune"} {
		o.fails([]string{command, "--policy", "plian"}, `"plian"`)
	}
	o.fails([]string{"prune", "--policy", "plain", "--yes"}, "still exists")
}

// auditWhileOthersRevoke runs beside the server, which removes each orphan at once.
func auditWhileOthersRevoke(o operator) {
	busy := scene.Policy{Name: "busy", Resource: "serviceaccounts", Conditions: []string{"object.metadata.?labels[?'busy'].orValue('') == 'on'"}, Delay: "1s"}
	o.Policy(busy)
	trigger := o.Account(o.Namespace("busy"), "app", "busy=on")
	flapping, stop := context.WithCancel(o.Context())
	var done sync.WaitGroup
	defer done.Wait()
	defer stop()
	done.Go(func() {
		for i := 0; kube.Sleep(flapping, 400*time.Millisecond); i++ {
			_ = o.Edit(trigger, "labels", []string{[]string{"busy-", "busy=on"}[i%2]}) // The next one may do.
		}
	})
	for range 3 {
		o.pipe(scene.Policy{Name: "idle", Conditions: []string{"object.metadata.name == 'none'"}}.YAML(), 0, "audit", "-f", "-")
		o.pipe(busy.YAML(), 0, "audit", "-f", "-")
	}
}
