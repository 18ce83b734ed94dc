package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/manifests"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// TestMigratingPage runs the page's commands, a section at a time, and looks at the objects after each.
func TestMigratingPage(t *testing.T) {
	for _, setup := range cluster.Setups[:2] {
		t.Run(setup.Name, func(t *testing.T) {
			c, err := cluster.Start(t.Context(), setup.Options)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(c.Stop)
			migrate(t, c)
		})
	}
}

// manual runs the commands of docs/migrating.md in one folder.
type manual struct{ page, dir string }

// follow runs a section, with some names replaced, and returns what each command printed.
func (m manual) follow(o operator, heading string, names ...string) (outputs []string) {
	o.Helper()
	_, section, _ := strings.Cut(m.page, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		for line := range strings.Lines(block[1]) {
			outputs = append(outputs, o.shell(m.dir, strings.NewReplacer(names...).Replace(line)))
		}
	}
	if len(outputs) == 0 || len(outputs) > 4 {
		o.Fatalf("the section %q has %d commands, want one to four", heading, len(outputs))
	}
	return outputs
}

// translation generates objects in the namespaces that opt in, less team-retired.
func (o operator) translation(name string, objects ...string) string {
	return scene.Policy{Name: name, Conditions: []string{o.OptIn(), "object.metadata.name != 'team-retired'"},
		Generate: "generator.Apply(object.metadata.name, [" + strings.Join(objects, ", ") + "])"}.YAML()
}

func defaults(from, role string) []string {
	return []string{scene.Object("v1", "ConfigMap", "'defaults'", "'data': dyn({'from': '"+from+"'})"), scene.Binding("'access'", "'ada'", "'"+role+"'")}
}

func migrate(t *testing.T, c *cluster.Cluster) {
	o := operator{scene.New(t, c, "team")}
	page, err := os.ReadFile(filepath.Join(cluster.Root(), "docs", "migrating.md"))
	o.Must(err)
	old, err := os.ReadFile(filepath.Join(cluster.Root(), "e2e", "cli", "testdata", "clusterpolicies.yaml"))
	o.Must(err)
	m := manual{string(page), o.TempDir()}
	dir, follow := m.dir, func(heading string) { m.follow(o, heading) }
	for name, text := range map[string]string{
		"team-defaults": o.translation("team-defaults", defaults("legacy", "view")...),
		"team-baseline": o.translation("team-baseline", defaults("team-baseline", "view")...),
		"pull-secret":   o.translation("pull-secret", "resource.Get('v1', 'secrets', 'default', 'pull')"),
		"team-disk":     o.translation("team-disk", scene.Claim),
	} {
		o.Must(os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(text), 0o600))
	}
	renderedBy := func(ref scene.Ref, policy string) {
		o.Helper()
		if got := o.Get(ref); got == nil || got.Object["data"].(map[string]any)["from"] != policy {
			o.Fatalf("%s is not as %s renders it: %v", ref, policy, got)
		}
	}

	o.Manifest(manifests.CRDs() + "\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + cluster.Namespace + "}}")
	o.ClusterPolicies(string(old))
	a, b := o.Namespace("a", o.On(), "storage=on").Name, o.Namespace("retired", o.On()).Name
	kept, binding, retired := o.Generated(scene.ConfigMap(a, "defaults")), o.Generated(bindingIn(a, "access")), o.Generated(scene.ConfigMap(b, "defaults"))
	clone := o.Generated(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: a, Name: "pull"})
	claim := o.Generated(scene.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: a, Name: "data"})
	revoked := o.Generated(bindingIn(b, "access"))
	o.shell(dir, `kubectl patch pvc data -n team-a -p '{"spec":{"volumeName":"disk"}}'`+"\n")

	o.says(o.run(0, "audit").stdout, "3 ClusterPolicies not checked")
	wrong := o.translation("team-defaults", defaults("legacy", "admin")...)
	_, plan, _ := strings.Cut(m.page, "```text\n")
	plan, _, _ = strings.Cut(plan, "```")
	o.says(o.pipe(wrong, 1, "audit", "-f", "-", "--fail-on=drifted").stdout, strings.Join(strings.Fields(plan), " "))
	o.says(o.pipe(wrong, 1, "diff", "-f", "-").stdout, "- name: view + name: admin", "LIVE/v1.ConfigMap.team-retired.defaults")
	o.Must(os.WriteFile(filepath.Join(dir, "wrong.yaml"), []byte(wrong), 0o600))
	o.says(o.shell(dir, "gpol-reaper adopt --dry-run -f wrong.yaml --from add-defaults\n"), "WARNING: this changes access", "a repair replaces it")
	o.says(o.shell(dir, "gpol-reaper adopt --dry-run -f team-defaults.yaml --from add-defaults\n"), "2 planned", "Do not delete it")

	// The second keeps its name.
	t.Run("four commands", func(t *testing.T) {
		for _, p := range []struct{ old, new, plan string }{
			{"add-defaults", "team-defaults", "2 adopted unchanged, 0 changed, 0 generated, 2 not wanted"},
			{"pull-secret", "pull-secret", "1 adopted unchanged, 0 changed, 0 generated, 0 not wanted"},
			{"add-disk", "team-disk", "1 adopted unchanged, 0 changed, 0 generated, 0 not wanted"},
		} {
			t.Run(p.old, func(t *testing.T) {
				t.Parallel()
				o := operator{scene.New(t, c, "team")}
				printed := m.follow(o, "From a ClusterPolicy", "add-defaults", p.old, "team-defaults", p.new)
				o.says(printed[0], p.plan, "adopt --policy "+p.new+" --from "+p.old)
				o.says(printed[2], "You can delete it now")
			})
		}
	})
	// An adopted clone follows its new source.
	o.shell(dir, `kubectl patch secret pull -n default -p '{"stringData":{"token":"new"}}'`+"\n")
	follow("Objects that are not wanted")
	o.Expect(scene.End{Untouched: []scene.Ref{kept, binding, clone, claim}, Gone: []scene.Ref{retired, revoked}, Also: func() string {
		if token := o.Get(clone).Object["data"].(map[string]any)["token"]; token != "bmV3" {
			return "the clone has not followed its source"
		}
		return ""
	}})
	o.says(o.run(0, "audit", "--fail-on=all").stdout, "No orphans. Checked 3 policies and 4 downstreams")
	if info, err := os.Stat(filepath.Join(dir, "add-defaults.backup.yaml")); err != nil || info.Mode().Perm() != 0o600 {
		o.Errorf("the backup is %v: %v", info, err)
	}
	me := strings.TrimSpace(o.shell(dir, "kubectl auth whoami -o jsonpath={.status.userInfo.username}\n"))
	o.says(o.run(0, "history", "--since=1d").stdout, "adopted PersistentVolumeClaim team-a/data team-disk "+me+" ", "pruned RoleBinding team-retired/access add-defaults "+me+" ", "6 events")
	o.says(o.run(0, "explain", "rolebinding/access", "-n", b).stdout, "It was pruned at", "by "+me+".")
	follow("Undoing a prune")
	renderedBy(retired, "legacy")

	follow("Renaming a policy")
	o.Expect(scene.End{Untouched: []scene.Ref{kept}})
	renderedBy(kept, "team-baseline")

	follow("Retiring a policy")
	o.Expect(scene.End{Gone: []scene.Ref{kept}, There: []scene.Ref{retired}})

	// The other way on from label protection, for an object that no policy generated.
	unlabelled := o.Create(kept)
	o.Must(o.Apply(o.Context(), o.translation("team-defaults", defaults("team-defaults", "view")[0])))
	o.Must(o.WaitPolicy(o.Context(), "", "team-defaults"))
	o.says(o.run(1, "adopt", "--policy", "team-defaults", "--yes", "--replace").stdout, "adopted only if it is named")
	o.says(o.run(1, "audit", "--fail-on=unadopted").stdout, "1 unadopted.")
	o.says(o.run(0, "explain", "cm/defaults", "-n", kept.Namespace).stdout, "it is unadopted")
	o.Expect(scene.End{Untouched: []scene.Ref{unlabelled}})
	o.says(o.pipe("y\n", 0, "adopt", "--policy", "team-defaults", "--replace", "cm/defaults", "-n", kept.Namespace).stdout, "1 replaced")
	renderedBy(kept, "team-defaults")
}

// shell runs one line of the page. Where label protection refuses adopt, it does as the page says.
func (o operator) shell(dir, line string) string {
	o.Helper()
	cmd := exec.CommandContext(o.Context(), "sh", "-c", line)
	path := strings.Join([]string{filepath.Dir(cluster.Binary()), filepath.Dir(cluster.Tool("kubectl")), os.Getenv("PATH")}, string(os.PathListSeparator))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "KUBECONFIG="+o.Kubeconfig, "KUBECACHEDIR="+filepath.Join(dir, "cache"), "PATH="+path)
	out, err := cmd.CombinedOutput()
	o.Logf("$ %s%s", line, out)
	if as := " --as=" + cluster.BackgroundUser; err != nil && o.Protected && strings.Contains(string(out), as) && !strings.Contains(line, as) {
		return o.shell(dir, strings.TrimSpace(line)+as+"\n")
	}
	o.Must(err)
	// A person is slower than a script.
	o.Must(o.Drain(o.Context()))
	return string(out)
}
