package cluster

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Root is the repository that the working directory is in.
func Root() string { return root() }

// The path of this file will not do, since -trimpath removes it.
var root = sync.OnceValue(func() string {
	module, _ := exec.Command("go", "env", "GOMOD").Output() // On a failure, the first use of a path says what is not there.
	return filepath.Dir(strings.TrimSpace(string(module)))
})

// Chart is the path of the Helm chart.
func Chart() string { return filepath.Join(Root(), "manifests", "chart") }

// Binary is the gpol-reaper under test: $GPOL_REAPER_BIN, or what `make build` makes.
func Binary() string {
	return cmp.Or(os.Getenv("GPOL_REAPER_BIN"), filepath.Join(Root(), "bin", "gpol-reaper"))
}

// Tool is the path of a program in $KUBEBUILDER_ASSETS or where `make tools`
// puts it. Otherwise it is the bare name, for a search of $PATH.
func Tool(name string) string {
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(Root(), "bin", "tools")} {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); dir != "" && err == nil {
			return path
		}
	}
	return name
}

// Installed is whether Tool(name) can be run.
func Installed(name string) bool {
	_, err := exec.LookPath(Tool(name))
	return err == nil
}

// Kubectl runs kubectl as the administrator.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (stdout, stderr string, err error) {
	return c.run(ctx, "kubectl", args)
}

// Helm runs helm as the administrator, in Namespace.
func (c *Cluster) Helm(ctx context.Context, args ...string) (stdout, stderr string, err error) {
	return c.run(ctx, "helm", args)
}

func (c *Cluster) run(ctx context.Context, tool string, args []string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, Tool(tool), args...)
	// Discovery is cached by address, and a later cluster may get this one's.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+filepath.Join(c.Dir, "cache"), "HELM_NAMESPACE="+Namespace)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err = cmd.Run(); err != nil {
		err = fmt.Errorf("%s %s: %w: %s", tool, strings.Join(args, " "), err, strings.TrimSpace(errOut.String()))
	}
	return out.String(), errOut.String(), err
}
