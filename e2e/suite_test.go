package e2e

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

const (
	// atOnce bounds the scenarios that run together. They mostly wait.
	atOnce = 10
	// gatedAtOnce bounds those that need a refusal: the gate allows what it cannot
	// judge within its deadline, and ten scenarios can starve the API server for longer.
	gatedAtOnce = 2
)

var (
	alone = os.Getenv("E2E_REAPER") == "off"
	// frequentPasses is set if Kyverno's hourly pass comes during the scenarios.
	frequentPasses = os.Getenv("BACKGROUND_SCAN_INTERVAL") != ""
	// only picks scenarios by name. Unlike -run, it also spares the outages and restarts of the groups that it leaves empty.
	only = regexp.MustCompile(os.Getenv("E2E_SCENARIOS"))
)

func picked(scenarios []scenario) []scenario {
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !only.MatchString(s.name) })
}

// scenario is one story with a right end. docs/scenarios.md lists those that are also run with Kyverno alone.
// A and B are two triggers. Gone, untouched and there are the fields of scene.End.
type scenario struct {
	name string
	run  func(*play)
}

// stage is one cluster, with gpol-reaper unless the run is of Kyverno alone.
type stage struct {
	*cluster.Cluster
	reaper *cluster.Reaper
	// gateless is whether its flags leave the gate out.
	gateless bool

	mu sync.Mutex
	// requests are our UpdateRequests, as Kyverno got them.
	requests map[string]*unstructured.Unstructured
}

// play is one scenario on a stage.
type play struct {
	*scene.Scene
	stage *stage
	// outage returns when the disruption that the scenario's group shares has begun.
	outage func()
	// recovery returns when it is over.
	recovery func()
}

func TestScenarios(t *testing.T) {
	if kubeconfig := os.Getenv("E2E_KUBECONFIG"); kubeconfig != "" {
		newStage(t, cluster.Options{Kubeconfig: kubeconfig}).runAll(t)
		return
	}
	// As many run at once as there are cores.
	for _, setup := range cluster.Setups {
		t.Run(setup.Name, func(t *testing.T) {
			t.Parallel()
			newStage(t, setup.Options).runAll(t)
		})
	}
}

// TestKubeconfigMode runs the first scenarios the way that `make e2e-kind` does.
func TestKubeconfigMode(t *testing.T) {
	if alone || os.Getenv("E2E_KUBECONFIG") != "" {
		t.Skip("skipped: it needs a local cluster with gpol-reaper")
	}
	options := cluster.ProtectedSetup.Options
	options.Kubelet = true
	host, err := cluster.Start(t.Context(), options)
	if errors.Is(err, cluster.ErrUnsupported) && os.Getenv("CI") == "" {
		t.Skip("skipped:", err)
	}
	must(t, err)
	t.Cleanup(host.Stop)
	must(t, host.InstallReaper(t.Context()))
	st := newStage(t, cluster.Options{Kubeconfig: host.Kubeconfig})
	if st.Kyverno != host.Kyverno || !st.Protected || st.Workers != 10 || st.Exceptions {
		t.Errorf("found Kyverno %s, protected %t, %d workers, exceptions %t", st.Kyverno, st.Protected, st.Workers, st.Exceptions)
	}
	st.run(t, updateScenarios[:4])
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStage(t *testing.T, options cluster.Options) *stage {
	options.CRDs = []string{crd("Widget")}
	c, err := cluster.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(c.Stop)
	st := &stage{Cluster: c, requests: map[string]*unstructured.Unstructured{}}
	must(t, c.Apply(t.Context(), exampleGrant))
	if alone {
		must(t, c.WaitRBAC(t.Context()))
		return st
	}
	must(t, c.InstallReaper(t.Context()))
	st.recordRequests(t)
	// The default at first. Two sweeps then take longer than a scenario waits, so they cannot cover for a change that was not witnessed.
	st.start(t, "--sweep-interval=5m")
	return st
}

func (st *stage) start(t *testing.T, args ...string) {
	options := cluster.ReaperOptions{Args: append([]string{"--sweep-interval=1500ms"}, args...)}
	if st.Protected {
		options.Binary = os.Getenv("GPOL_REAPER_RACE_BIN")
	}
	reaper, err := st.StartReaper(t.Context(), options)
	must(t, err)
	t.Cleanup(func() {
		if _, report, found := strings.Cut(reaper.Logs(), "WARNING: DATA RACE"); found {
			t.Errorf("the race detector reports:%.6000s", report)
		}
	})
	st.reaper = reaper
	st.gateless = slices.Contains(args, "--mode=observe") || slices.Contains(args, "--gate=off")
}

func (st *stage) restart(t *testing.T, args ...string) {
	must(t, st.reaper.Stop())
	st.start(t, args...)
}

func (st *stage) runAll(t *testing.T) {
	witnessed, swept := slices.Concat(watchScenarios, updateScenarios), slices.Concat(survivorScenarios, orphanScenarios)
	if !alone {
		st.runAtMost(t, 1, append(slices.Clip(requestScenarios), approvalByKubectl))
		witnessed = slices.Concat(recordScenarios, historyScenarios, stallScenarios, witnessed)
		swept = slices.Concat(sweepScenarios, holdScenarios, swept, keepScenarios, proofScenarios)
	}
	// The objects of the scenarios that go through Kyverno's restart grow old meanwhile.
	var before sync.WaitGroup
	before.Go(func() {
		st.run(t, slices.Concat(witnessed, contentScenarios))
		st.runAtMost(t, gatedAtOnce, gateScenarios)
	})
	st.runThrough(t, append(slices.Clip(restartScenarios), sourceRotatesAfterARestart), func() {
		before.Wait()
		must(t, st.RestartBackground(t.Context()))
	}, func() {})
	before.Wait()
	st.runThrough(t, []scenario{editedWhileKyvernoIsDown}, func() { must(t, st.StopBackground(t.Context())) }, func() { must(t, st.StartBackground(t.Context())) })
	if !alone {
		st.restart(t)
	}
	st.run(t, swept)
	st.runAtMost(t, gatedAtOnce, wrongDeletionScenarios)
	st.runThrough(t, downtimeScenarios, func() {
		must(t, st.StopBackground(t.Context()))
		if !alone {
			must(t, st.reaper.Stop())
		}
	}, func() {
		must(t, st.StartBackground(t.Context()))
		if !alone {
			must(t, st.reaper.Start(t.Context()))
		}
	})
	if !alone {
		st.runAtMost(t, gatedAtOnce+1, harmScenarios)
		st.runThrough(t, outageScenarios, func() { must(t, st.reaper.Stop()) }, func() { must(t, st.reaper.Start(t.Context())) })
		st.run(t, slices.Concat(gapScenarios, grantScenarios, migrateScenarios))
		st.runThrough(t, unheardScenarios, func() { must(t, st.StopAdmission(t.Context())) }, func() { must(t, st.StartAdmission(t.Context())) })
		if len(picked(ungatedScenarios)) > 0 {
			st.restart(t, "--gate=recreation")
			st.run(t, ungatedScenarios)
		}
		st.runModes(t)
	}
}

func (st *stage) play(t *testing.T, s scenario, outage, recovery func()) {
	if !only.MatchString(s.name) {
		return
	}
	t.Run(s.name, func(t *testing.T) {
		p := &play{scene.New(t, st.Cluster, s.name), st, outage, recovery}
		if alone && frequentPasses {
			p.Patience = 40 * time.Second
		} else if alone {
			p.Patience = 15 * time.Second
		}
		// Runs before the scene deletes its policies.
		defer func() {
			if t.Failed() && !alone {
				all := p.Records()
				for i := range all {
					all[i].ManagedFields = nil
				}
				records, _ := yaml.Marshal(all)
				t.Logf("Cleanups:\n%s\nfindings: %+v", records, p.findings())
			}
		}()
		s.run(p)
	})
}

func (st *stage) run(t *testing.T, scenarios []scenario) { st.runAtMost(t, atOnce, scenarios) }

func (st *stage) runAtMost(t *testing.T, limit int, scenarios []scenario) {
	var running sync.WaitGroup
	slots := make(chan struct{}, limit)
	for _, s := range scenarios {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			st.play(t, s, nil, nil)
		})
	}
	running.Wait()
}

// runThrough runs scenarios that share one disruption.
func (st *stage) runThrough(t *testing.T, scenarios []scenario, begin, end func()) {
	if scenarios = picked(scenarios); len(scenarios) == 0 {
		return
	}
	var running, prepared, changed sync.WaitGroup
	begun, ended := make(chan struct{}), make(chan struct{})
	prepared.Add(len(scenarios))
	changed.Add(len(scenarios))
	for _, s := range scenarios {
		isPrepared, hasChanged := sync.OnceFunc(prepared.Done), sync.OnceFunc(changed.Done)
		running.Go(func() {
			defer hasChanged()
			defer isPrepared()
			st.play(t, s, func() { isPrepared(); <-begun }, func() { hasChanged(); <-ended })
		})
	}
	defer running.Wait()
	defer close(ended)
	prepared.Wait()
	func() {
		defer close(begun)
		begin()
	}()
	changed.Wait()
	end()
}

func (st *stage) recordRequests(t *testing.T) {
	health := &kube.Health{}
	go kube.Stream[*unstructured.Unstructured, *unstructured.UnstructuredList]{
		Client: st.Dynamic.Resource(cluster.UpdateRequests), Options: metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=gpol-reaper"},
		Sink: st, Health: health,
	}.Run(t.Context())
	scene.New(t, st.Cluster, "").Eventually(func() string {
		if err := health.Err(); err != nil {
			return err.Error()
		}
		return ""
	})
}

func (*stage) Begin()                                             {}
func (*stage) End(context.Context)                                {}
func (*stage) Delete(context.Context, *unstructured.Unstructured) {}

func (st *stage) Put(_ context.Context, request *unstructured.Unstructured) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if state, _, _ := unstructured.NestedString(request.Object, "status", "state"); state == "Pending" {
		st.requests[request.GetName()] = request
	}
}
