package browser_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// generating applies a policy for the Namespaces that have the label NAME=on.
func generating(t *testing.T, c *cluster.Cluster, policy scene.Policy, objects ...string) {
	t.Helper()
	policy.Conditions = append([]string{fmt.Sprintf("object.metadata.?labels[?'%s'].orValue('') == 'on'", policy.Name)}, policy.Conditions...)
	policy.Generate = "generator.Apply(object.metadata.name, [" + strings.Join(append(objects, scene.Object("v1", "ConfigMap", "'"+policy.Name+"'")), ", ") + "])"
	must(t, c.Apply(t.Context(), policy.YAML()))
	must(t, c.WaitPolicy(t.Context(), "", policy.Name))
}

func kubectl(t *testing.T, c *cluster.Cluster, args ...string) string {
	t.Helper()
	out, _, err := c.Kubectl(t.Context(), args...)
	must(t, err)
	return out
}

// lowerRole leaves a binding at admin that should be at view, and mends it with the commands that the page prints.
func lowerRole(t *testing.T, b tab, c *cluster.Cluster, url string) {
	const annotation = "object.metadata.?annotations[?'%s'].orValue('%s')"
	generating(t, c, scene.Policy{Name: "access", Drift: "report"}, scene.Binding("'team'", fmt.Sprintf(annotation, "owner", "ann"), fmt.Sprintf(annotation, "role", "admin")))
	optIn(t, c, "lowered", "access")
	b.open(t, url+"/drifted?policy=access")
	b.sees(t, "#empty", "matches these filters")
	kubectl(t, c, "annotate", "namespace", "lowered", "role=view", "owner=<marquee>")
	b.sees(t, "#rows tbody th", "RoleBinding lowered/team")
	b.sees(t, "#rows .fields", "roleRef\nsubjects")
	b.sees(t, "#rows", "ReportOnly")
	b.sees(t, "#rows", `should name User "<marquee>"`)
	b.until(t, `window.notReloaded && !document.querySelector("marquee")`)

	b.open(t, url)
	b.click(t, "#attention #drifted a")
	if err := paste(t, c, b.command(t, "gpol-reaper diff --policy access -n lowered")); err == nil || !strings.Contains(err.Error(), "+  name: view") {
		t.Errorf("diff must show the role, and exit with 1: %v", err)
	}
	must(t, paste(t, c, b.command(t, "gpol-reaper repair --policy access -n lowered")+" --yes"))
	b.until(t, `!document.querySelector("#rows")?.innerText.includes("lowered")`)
	if role := kubectl(t, c, "get", "rolebinding", "team", "-n", "lowered", "-o", "jsonpath={.roleRef.name}"); role != "view" {
		t.Errorf("the role is %s", role)
	}

	kubectl(t, c, "annotate", "generatingpolicy", "access", "--overwrite", "gpol-reaper.io/drift=off")
	b.sees(t, "#uncompared", "access")
	b.sees(t, "#empty", "None among what is compared")
}

// approveDrift changes a claim in a way that no update can follow, which only shows once Kyverno has tried.
func approveDrift(t *testing.T, b tab, c *cluster.Cluster, url string) {
	kubectl(t, c, "create", "configmap", "class", "-n", "default", "--from-literal=name=slow")
	generating(t, c, scene.Policy{Name: "volume"},
		scene.Object("v1", "Secret", "'login'", "'stringData': dyn({'password': random('[a-z]{16}')})"),
		scene.Object("v1", "PersistentVolumeClaim", "'data'", "'spec': dyn({'accessModes': dyn(['ReadWriteOnce']), 'resources': dyn({'requests': {'storage': '1Mi'}}), "+
			"'storageClassName': dyn(dyn(resource.Get('v1', 'configmaps', 'default', 'class')).data.name)})"))
	optIn(t, c, "stored", "volume")
	deleting := func() bool {
		claim, err := c.Kube.CoreV1().PersistentVolumeClaims("stored").Get(t.Context(), "data", metav1.GetOptions{})
		return err != nil || claim.DeletionTimestamp != nil || *claim.Spec.StorageClassName != "slow"
	}
	kubectl(t, c, "patch", "configmap", "class", "-n", "default", "-p", `{"data":{"name":"fast"}}`)
	b.open(t, url+"/drifted?policy=volume")
	b.sees(t, "#rows .fields", "spec.storageClassName")
	b.sees(t, "#rows .effect", "Approving has Kyverno update 1 drifted object")
	must(t, paste(t, c, b.command(t, "gpol-reaper approve")))

	// That approval was of an update, so the deletion needs its own.
	b.sees(t, "#rows .effect", "Approving deletes 1 drifted object")
	if deleting() {
		t.Fatal("an approval of an update deleted the claim")
	}
	b.click(t, "#rows a[href^='/cleanups']")
	b.click(t, "#rows tbody a[href^='/cleanups/']")
	b.sees(t, "h1", "stored had a downstream that drifted Held")
	b.sees(t, "#downstreams .fields", "spec.storageClassName")
	b.sees(t, "#status .effect", "a volume's data")
	must(t, paste(t, c, b.command(t, "gpol-reaper approve")))
	eventually(t, func() error {
		if !deleting() {
			return errors.New("the approved claim is still there")
		}
		return nil
	})
}

// lookUpWithGetAlone is an install that has the rights which lookups needed before they were watched.
func lookUpWithGetAlone(t *testing.T, b tab, c *cluster.Cluster, url string) {
	kubectl(t, c, "create", "clusterrole", "nodes", "--verb=get", "--resource=nodes")
	kubectl(t, c, "create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--serviceaccount="+cluster.Namespace+":gpol-reaper")
	generating(t, c, scene.Policy{Name: "zoned", Conditions: []string{"dyn(resource.Get('v1', 'nodes', '', 'a')).metadata.name == 'a'"}})
	b.open(t, url+"/policies?policy=zoned")
	b.sees(t, ".unwatched", "only the next sweep")
	rule := b.command(t, "- ")
	if p := getJSON[struct{ Items []report.Policy }](t, url+"/api/v1/policies?policy=zoned").Items[0]; p.Cleaning != report.Automatic || len(p.MissingPermissions) > 0 {
		t.Errorf("an unwatched lookup counts as a fault: %+v", p)
	}
	must(t, c.Apply(t.Context(), "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: watch-nodes}\nrules:\n"+rule))
	kubectl(t, c, "create", "clusterrolebinding", "watch-nodes", "--clusterrole=watch-nodes", "--serviceaccount="+cluster.Namespace+":gpol-reaper")
	b.until(t, `document.querySelector("#policy-zoned") && !document.querySelector(".unwatched")`)
}
