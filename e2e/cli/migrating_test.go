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
			migrate(operator{scene.New(t, c, "team")})
		})
	}
}

func migrate(o operator) {
	page, err := os.ReadFile(filepath.Join(cluster.Root(), "docs", "migrating.md"))
	o.Must(err)
	dir := o.TempDir()
	follow := func(heading string) {
		o.Helper()
		_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		blocks := shellBlock.FindAllStringSubmatch(section, -1)
		if len(blocks) == 0 {
			o.Fatalf("the section %q has no commands", heading)
		}
		for _, block := range blocks {
			for line := range strings.Lines(block[1]) {
				o.shell(dir, line)
			}
		}
	}
	for _, name := range []string{"team-defaults", "team-baseline"} {
		policy := scene.Policy{
			Name: name, Conditions: []string{o.OptIn(), "object.metadata.name != 'team-retired'"},
			Generate: "generator.Apply(object.metadata.name, [" + scene.Object("v1", "ConfigMap", "'defaults'", "'data': dyn({'from': '"+name+"'})") + "])",
		}
		o.Must(os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(policy.YAML()), 0o600))
	}
	renderedBy := func(ref scene.Ref, policy string) {
		o.Helper()
		if got := o.Get(ref); got == nil || got.Object["data"].(map[string]any)["from"] != policy {
			o.Fatalf("%s is not as %s renders it: %v", ref, policy, got)
		}
	}

	o.ClusterPolicy("add-defaults", "defaults", false)
	kept := o.Generated(scene.ConfigMap(o.Namespace("a", o.On()).Name, "defaults"))
	retired := o.Generated(scene.ConfigMap(o.Namespace("retired", o.On()).Name, "defaults"))
	follow("From a ClusterPolicy")
	o.Expect(scene.End{Untouched: []scene.Ref{kept}, Gone: []scene.Ref{retired}})
	renderedBy(kept, "team-defaults")
	if info, err := os.Stat(filepath.Join(dir, "add-defaults.backup.yaml")); err != nil || info.Mode().Perm() != 0o600 {
		o.Errorf("the backup is %v: %v", info, err)
	}
	follow("Undoing a prune")
	renderedBy(retired, "legacy")

	follow("Renaming a policy")
	o.Expect(scene.End{Untouched: []scene.Ref{kept}})
	renderedBy(kept, "team-baseline")

	follow("Retiring a policy")
	o.Expect(scene.End{Gone: []scene.Ref{kept}, There: []scene.Ref{retired}})

	// The other way on from label protection, for an object that no policy generated.
	unlabelled := o.Create(kept)
	o.shell(dir, "kubectl apply -f team-defaults.yaml")
	o.Must(o.WaitPolicy(o.Context(), "", "team-defaults"))
	o.says(o.run(1, "adopt", "--policy", "team-defaults", "--yes", "--replace").stdout, "adopted only if it is named")
	o.says(o.run(1, "audit", "--fail-on=unadopted").stdout, "1 unadopted.")
	o.says(o.run(0, "explain", "cm/defaults", "-n", kept.Namespace).stdout, "it is unadopted")
	o.Expect(scene.End{Untouched: []scene.Ref{unlabelled}})
	o.says(o.pipe("y\n", 0, "adopt", "--policy", "team-defaults", "--replace", "cm/defaults", "-n", kept.Namespace).stdout, "1 replaced")
	renderedBy(kept, "team-defaults")
}

// shell runs one line of the page. Where label protection refuses adopt, it does as the page says.
func (o operator) shell(dir, line string) {
	o.Helper()
	cmd := exec.CommandContext(o.Context(), "sh", "-c", line)
	path := strings.Join([]string{filepath.Dir(cluster.Binary()), filepath.Dir(cluster.Tool("kubectl")), os.Getenv("PATH")}, string(os.PathListSeparator))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "KUBECONFIG="+o.Kubeconfig, "KUBECACHEDIR="+filepath.Join(dir, "cache"), "PATH="+path)
	out, err := cmd.CombinedOutput()
	o.Logf("$ %s%s", line, out)
	if as := " --as=" + cluster.BackgroundUser; o.Protected && strings.Contains(string(out), as) && !strings.Contains(line, as) {
		o.shell(dir, strings.TrimSpace(line)+as+"\n")
		return
	}
	o.Must(err)
	// A person is slower than a script.
	o.Must(o.Drain(o.Context()))
}
