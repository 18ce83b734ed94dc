package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(sh|console|yaml)\n(.*?)```")
	// onlyReads finds the commands that a reader would repeat until the cluster has caught up.
	onlyReads = regexp.MustCompile(`^(kubectl get|gpol-reaper (audit|diff|explain))\b`)
	// varies finds what differs between two runs: the hash in a Cleanup's name, a digest and an age.
	varies = regexp.MustCompile(`\b([0-9a-f]{12}|(\d+m)?\d+s)\b`)
)

// pageCommand is a command of a page, with the lines that the page shows as its output.
type pageCommand struct {
	line  string
	shown []string
}

// followTutorial runs every command of docs/tutorial.md, and compares what it prints with the page.
// It needs a cluster without policies and without gpol-reaper, and leaves it so. The scene's ID is the policy's name.
func followTutorial(o operator) {
	example := codeBlock.FindStringSubmatch(o.repositoryFile("README.md"))
	if example == nil || !strings.HasSuffix(o.repositoryFile("docs/tutorial.yaml"), example[2]) {
		o.Error("the README's example is not the tutorial's policy")
	}
	dir := o.TempDir()
	for _, name := range []string{"docs", "manifests"} {
		o.Must(os.Symlink(filepath.Join(cluster.Root(), name), filepath.Join(dir, name)))
	}
	// The reader's values name an image. Here no pod runs: a local process stands in, with the Deployment's arguments.
	values := fmt.Sprintf("{replicas: 0, certManager: {enabled: false}, shutdownDelay: 0s, webhook: {url: %q}}", o.ServiceURL())
	o.Must(os.WriteFile(filepath.Join(dir, "values.yaml"), []byte(values), 0o600))

	commands := commandsOf(o.repositoryFile("docs/tutorial.md"))
	if len(commands) == 0 {
		o.Fatal("the tutorial has no commands")
	}
	stop, promises := func() {}, tutorialPromises(o)
	for _, command := range commands {
		o.follow(dir, command)
		switch {
		case strings.HasPrefix(command.line, "helm "):
			stop()
			o.follow(dir, pageCommand{line: "kubectl get cleanups -A"}) // Waits for the CRD.
			o.Must(o.WaitRBAC(o.Context()))
			stop = o.startServer()
		case strings.HasPrefix(command.line, "kubectl apply "):
			o.Must(o.WaitPolicy(o.Context(), "", o.ID))
		case !onlyReads.MatchString(command.line):
			// A person is slower than a script.
			o.Must(o.Drain(o.Context()))
		}
		for ending, check := range promises {
			if strings.HasSuffix(command.line, ending) {
				check()
				delete(promises, ending)
			}
		}
	}
	for ending := range promises {
		o.Errorf("no command of the tutorial ends with %q", ending)
	}

	stop()
	o.follow(dir, pageCommand{line: "helm uninstall gpol-reaper -n gpol-reaper --no-hooks && gpol-reaper uninstall && kubectl delete crd cleanups.gpol-reaper.io"})
	o.follow(dir, pageCommand{line: "kubectl delete -f docs/tutorial.yaml"})
	// Kyverno puts a binding back until it has heard that the policy is gone.
	o.Eventually(func() string {
		o.follow(dir, pageCommand{line: "kubectl delete rolebinding contractors -n shop --ignore-not-found"})
		o.Must(o.Drain(o.Context()))
		return o.rolesDiffer("none none none")
	})
}

// tutorialPromises checks what the page's text says will happen. Each key is how the command before that text ends.
func tutorialPromises(o operator) map[string]func() {
	namespace := func(name string) scene.Ref { return scene.Ref{APIVersion: "v1", Kind: "Namespace", Name: name} }
	roles := func(want string) { o.Eventually(func() string { return o.rolesDiffer(want) }) }
	return map[string]func(){
		"mode=observe": func() {
			o.Record(namespace("blog"), api.Held, api.ObserveMode)
			roles("admin admin admin")
		},
		"mode=enforce": func() {
			o.Record(namespace("blog"), api.Done, "")
			o.Record(namespace("shop"), api.Done, "")
			roles("none view admin")
		},
		"wiki contractors-": func() {
			o.Record(namespace("wiki"), api.Held, api.ConfirmRequired)
			roles("none view admin")
		},
		"approve --policy contractors": func() { roles("none view none") },
	}
}

// rolesDiffer complains unless the contractors have these roles in blog, shop and wiki.
func (o operator) rolesDiffer(want string) string {
	var roles []string
	for _, namespace := range []string{"blog", "shop", "wiki"} {
		role := "none"
		if binding := o.Get(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: namespace, Name: "contractors"}); binding != nil {
			role, _, _ = unstructured.NestedString(binding.Object, "roleRef", "name")
		}
		roles = append(roles, role)
	}
	if got := strings.Join(roles, " "); got != want {
		return fmt.Sprintf("the roles in blog, shop and wiki are %q, want %q", got, want)
	}
	return ""
}

func (o operator) repositoryFile(name string) string {
	text, err := os.ReadFile(filepath.Join(cluster.Root(), name))
	o.Must(err)
	return string(text)
}

// commandsOf takes each line of an sh block for a command. In a console block, the commands begin with "$ ".
func commandsOf(page string) (all []pageCommand) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == "yaml" {
			continue
		}
		for line := range strings.Lines(block[2]) {
			if command, prompted := strings.CutPrefix(line, "$ "); prompted || block[1] == "sh" {
				all = append(all, pageCommand{line: strings.TrimSpace(command)})
			} else {
				all[len(all)-1].shown = append(all[len(all)-1].shown, line)
			}
		}
	}
	return all
}

// follow runs a command, and fails unless it prints what the page shows. One with no output on the page must only succeed.
func (o operator) follow(dir string, command pageCommand) {
	o.Helper()
	path := strings.Join([]string{filepath.Dir(cluster.Binary()), filepath.Dir(cluster.Tool("kubectl")), filepath.Dir(cluster.Tool("helm")), os.Getenv("PATH")}, string(os.PathListSeparator))
	var out []byte
	attempt := func() string {
		cmd := exec.CommandContext(o.Context(), "sh", "-c", command.line)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "KUBECONFIG="+o.Kubeconfig, "KUBECACHEDIR="+filepath.Join(dir, "cache"), "PATH="+path)
		var err error
		out, err = cmd.CombinedOutput()
		// audit and diff exit 1 when they find something.
		found := len(command.shown) > 0 && onlyReads.MatchString(command.line) && cmd.ProcessState.ExitCode() == 1
		if err != nil && !found {
			return fmt.Sprintf("$ %s\n%s%v", command.line, out, err)
		}
		if len(command.shown) > 0 && !outputPattern(command.shown).MatchString(normalized(string(out))) {
			return fmt.Sprintf("$ %s\n%s\nbut the page shows:\n%s", command.line, out, strings.Join(command.shown, ""))
		}
		return ""
	}
	if onlyReads.MatchString(command.line) {
		o.Eventually(attempt)
	} else if complaint := attempt(); complaint != "" {
		o.Fatal(complaint)
	}
	o.Logf("$ %s\n%s", command.line, out)
}

// outputPattern matches the whole output. Only where the page has "…" may any be left out.
func outputPattern(shown []string) *regexp.Regexp {
	parts := strings.Split(normalized(strings.Join(shown, "")), "…")
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(strings.TrimSpace(part))
	}
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$")
}

func normalized(output string) string {
	return strings.Join(strings.Fields(varies.ReplaceAllString(output, "_")), " ")
}
