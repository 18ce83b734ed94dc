// Package remedies_test brings about each reason whose remedy has a command, runs that remedy as the product prints it, and sees the finding go.
package remedies_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// cases are named after their reason. A word after a dash tells two of one reason apart.
func cases() map[string]func(*play) {
	all := map[string]func(*play){}
	for _, part := range []map[string]func(*play){holdCases, keptCases, failureCases, gapCases, driftCases} {
		maps.Copy(all, part)
	}
	return all
}

func reasonOf(name string) api.Reason {
	reason, _, _ := strings.Cut(name, "-")
	return api.Reason(reason)
}

// TestEveryRemedyHasACase needs no cluster.
func TestEveryRemedyHasACase(t *testing.T) {
	names := slices.Collect(maps.Keys(cases()))
	for _, reason := range remedies.Runnable() {
		if !slices.ContainsFunc(names, func(name string) bool { return reasonOf(name) == reason }) {
			t.Errorf("the remedy of %s has a command, and no case runs it", reason)
		}
	}
}

// The acts. Every case passes through them together, since there is one server.
const (
	// unserved has no server.
	unserved = iota
	// hurried has one that sweeps every second. It is only there to open the Cleanups that take two sweeps.
	hurried
	// served has one with the default settings. No sweep comes after its first, so none can help a remedy.
	served
)

type stage struct {
	*cluster.Cluster
	// bin has what a remedy may call.
	bin       string
	dashboard string
	// Each act begins when all cases wait for it, or have ended.
	waiting [served + 1]sync.WaitGroup
	begun   [served + 1]chan struct{}
	// readers bounds the commands that read the whole cluster. Twenty at once would starve the server of answers.
	readers chan struct{}
	// lacking counts the cases that need gpol-reaper to go on lacking a permission.
	lacking atomic.Int32
	grants  sync.Mutex
}

func TestRemedies(t *testing.T) {
	began := time.Now()
	c, err := cluster.Start(t.Context(), cluster.Options{Kyverno: cluster.Versions[0], Workers: 10, CRDs: []string{widgets}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	whole, s := scene.New(t, c, "remedies"), &stage{Cluster: c, bin: t.TempDir(), readers: make(chan struct{}, 3)}
	whole.Must(c.InstallReaper(t.Context()))
	whole.Must(c.Apply(t.Context(), tooLittle))
	for name, program := range map[string]string{"gpol-reaper": cluster.Binary(), "kubectl": cluster.Tool("kubectl")} {
		path, err := exec.LookPath(program)
		whole.Must(err)
		whole.Must(os.Symlink(path, filepath.Join(s.bin, name)))
	}

	all := cases()
	for act := hurried; act <= served; act++ {
		s.waiting[act].Add(len(all))
		s.begun[act] = make(chan struct{})
	}
	var running sync.WaitGroup
	defer running.Wait()
	for name, run := range all {
		running.Go(func() {
			p := &play{stage: s, reason: reasonOf(name)}
			defer p.leave()
			t.Run(name, func(t *testing.T) {
				p.Scene = scene.New(t, c, strings.ToLower(name))
				run(p)
				if !p.followed {
					t.Error("the case followed no remedy")
				}
			})
		})
	}

	var reaper *cluster.Reaper
	for act, args := range [][]string{hurried: {"--sweep-interval=1s"}, served: nil} {
		if act == unserved {
			continue
		}
		s.waiting[act].Wait()
		if reaper != nil {
			reaper.Kill()
		}
		if reaper, err = c.StartReaper(t.Context(), cluster.ReaperOptions{Args: append(args, "--leader-elect=false")}); err != nil {
			t.Error(err)
		} else {
			s.dashboard = reaper.DashboardURL
		}
		t.Logf("act %d begins after %.0f s", act, time.Since(began).Seconds())
		close(s.begun[act])
	}
	if running.Wait(); t.Failed() {
		t.Log(c.Logs(10))
	}
}

// tooLittle lets Kyverno alone read Nodes, and both it and gpol-reaper only read Leases.
const tooLittle = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kyverno-only}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kyverno-only}
roleRef: {kind: ClusterRole, name: kyverno-only}
subjects: [{kind: User, name: "` + cluster.BackgroundUser + `"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: read-leases, labels: {rbac.kyverno.io/aggregate-to-background-controller: "true"}}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}]`
