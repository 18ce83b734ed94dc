// Package reports_test checks PolicyReports and Events as a tenant sees them, against the real CRDs and beside Kyverno.
package reports_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const (
	polr = "policyreports.wgpolicyk8s.io"
	reps = "reports.openreports.io"
)

var versions = map[string]string{polr: "v1alpha2", reps: "v1alpha1"}

type play struct {
	*scene.Scene
	reaper *cluster.Reaper
	// red has a held orphan and a missing object. blue has an unadopted one, and an orphan of a trigger in red.
	red, blue scene.Ref
	// first is red's report as it was first written.
	first       report
	stopReports func()
}

// TestReports is one story, since the CRDs and the server's flags are the whole cluster's.
func TestReports(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.Options{Kyverno: cluster.Versions[0], Protected: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	p := &play{Scene: scene.New(t, c, "rep")}
	p.Must(c.InstallReaper(t.Context()))
	p.setUp()
	for _, step := range []struct {
		name string
		run  func(*play)
	}{
		{"tenants read them", tenantsReadThem},
		{"events", events},
		{"drift", drift},
		{"healed, and not rewritten by the next leader", healedAndInherited},
		{"beside Kyverno's own", besideKyvernos},
		{"they follow the CRDs", followTheCRDs},
		{"in observe mode", observed},
		{"switched off and uninstalled", removed},
	} {
		if !t.Run(step.name, func(sub *testing.T) {
			p.TB = sub
			defer func() { p.TB = t }()
			step.run(p)
		}) {
			t.Fatal(c.Logs(15))
		}
	}
}

func (p *play) serve(args ...string) {
	p.Helper()
	var err error
	p.reaper, err = p.StartReaper(p.Context(), cluster.ReaperOptions{Args: append(args, "--sweep-interval=1s", "--leader-elect=false")})
	p.Must(err)
}

func (p *play) kubectl(args ...string) string {
	p.Helper()
	out, _, err := p.Kubectl(p.Context(), args...)
	p.Must(err)
	return out
}

// as runs kubectl in a namespace, as a user who has only one of Kubernetes' own roles there.
func (p *play) as(role string, namespace scene.Ref, args ...string) string {
	p.Helper()
	return p.kubectl(append(args, "--as="+role+"-of-"+namespace.Name, "--namespace="+namespace.Name)...)
}

type report struct {
	metav1.ObjectMeta `json:"metadata"`
	Summary           map[string]int
	Results           []struct {
		Source, Policy, Rule, Result, Severity, Message string
		Resources                                       []corev1.ObjectReference
	}
}

func (r report) String() string {
	var lines []string
	for _, result := range r.Results {
		lines = append(lines, fmt.Sprint(result.Rule, " ", result.Resources[0].Name))
	}
	return strings.Join(lines, ", ")
}

// shows waits until a viewer of the namespace finds these results in our report, or with "" no report.
func (p *play) shows(resource string, namespace scene.Ref, want string) (found report) {
	p.Helper()
	config := rest.CopyConfig(p.Config)
	config.Impersonate.UserName = "view-of-" + namespace.Name
	viewer := dynamic.NewForConfigOrDie(config).Resource(schema.ParseGroupResource(resource).WithVersion(versions[resource])).Namespace(namespace.Name)
	p.Eventually(func() string {
		stored, err := viewer.List(p.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=gpol-reaper"})
		if err != nil {
			// A CRD that has just been applied is not served at once.
			return err.Error()
		}
		text, err := stored.MarshalJSON()
		p.Must(err)
		var list struct{ Items []report }
		p.Must(json.Unmarshal(text, &list))
		if want == "" && len(list.Items) == 0 {
			return ""
		} else if want != "" && len(list.Items) == 1 && list.Items[0].String() == want {
			found = list.Items[0]
			return ""
		}
		return fmt.Sprintf("%s in %s: got %v, want %q", resource, namespace.Name, list.Items, want)
	})
	return found
}

// openReportsCRD is that of the module which Kyverno is built with.
func (p *play) openReportsCRD() string {
	p.Helper()
	out, err := exec.CommandContext(p.Context(), "go", "-C", filepath.Join(cluster.Root(), "hack", "kyverno", p.Kyverno),
		"mod", "download", "-json", "github.com/openreports/reports-api").Output()
	p.Must(err)
	var module struct{ Dir string }
	p.Must(json.Unmarshal(out, &module))
	text, err := os.ReadFile(filepath.Join(module.Dir, "config", "crd", "openreports.io_reports.yaml"))
	p.Must(err)
	return string(text)
}
