package settings_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// excepted sets up a tenant's exception with no condition, which this Kyverno ignores: it generates all the same.
func (p play) excepted() (a, ofA, ofB, tenant scene.Ref) {
	p.Helper()
	tenant = p.Namespace("tenant")
	p.Manifest(fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: spare, namespace: %s}
spec: {policyRefs: [{kind: GeneratingPolicy, name: %s}]}
`, tenant.Name, p.ID))
	// Kyverno alone leaves the orphan of a key that is removed.
	p.Policy(scene.Policy{Conditions: []string{p.OptInByKey()}, Constraints: p.Selector("objectSelector")})
	a, b := p.Namespace("a", p.On()), p.Namespace("b", p.On())
	return a, p.Generated(p.DownstreamOf(a)), p.Generated(p.DownstreamOf(b)), tenant
}

func ignoredException(p play) {
	p.serve(cluster.ReaperOptions{})
	a, ofA, ofB, _ := p.excepted()
	p.Label(a, p.Off())
	p.Expect(scene.End{Gone: []scene.Ref{ofA}, Untouched: []scene.Ref{ofB}})
	p.Record(a, api.Done, "")
}

func changesAreFollowed(p play) {
	reaper := p.serve(cluster.ReaperOptions{})
	a, ofA, ofB, tenant := p.excepted()
	p.redeploy("background-controller", func(c *corev1.Container) {
		c.Args = append(c.Args, "-enablePolicyException", "--exceptionNamespace", tenant.Name)
	})
	p.shows(reaper, "policyExceptions=on", "exceptionNamespace="+tenant.Name)
	p.Label(a, p.Off())
	p.undecided(reaper, ofA, api.VerdictUnknown, "PolicyException")
	p.Expect(scene.End{Untouched: []scene.Ref{ofA, ofB}})

	p.redeploy("background-controller", func(c *corev1.Container) {
		c.Args = append(c.Args, "--exceptionNamespace=platform")
	})
	p.Expect(scene.End{Gone: []scene.Ref{ofA}, Untouched: []scene.Ref{ofB}})

	for _, component := range []string{"background-controller", "admission-controller"} {
		p.redeploy(component, func(c *corev1.Container) {
			c.Image = strings.Replace(c.Image, p.Kyverno, "v1.21.0", 1)
			c.Args = append(c.Args, "--protectManagedResources=true")
		})
	}
	warnings := strings.Join(p.shows(reaper, "version=1.21.0", "protectManagedResources=on").Warnings, " ")
	for _, text := range []string{"newer than 1.20", "only through UpdateRequests"} {
		if !strings.Contains(warnings, text) {
			p.Errorf("the dashboard's warnings lack %q: %s", text, warnings)
		}
		p.Eventually(func() string {
			if n := strings.Count(reaper.Logs(), text); n != 1 {
				return fmt.Sprintf("the log has %q %d times", text, n)
			}
			return ""
		})
	}
}

// unreadableSettings refuses what the last release's chart does not grant.
func unreadableSettings(p play) {
	front, err := proxy.Start(p.Config)
	p.Must(err)
	p.Cleanup(front.Close)
	refused := func(r proxy.Request) bool {
		return r.Name == "kyverno-resource-validating-webhook-cfg" ||
			(r.Namespace == cluster.KyvernoNamespace && (r.Resource == "deployments" || r.Resource == "configmaps"))
	}
	front.Before(func(r proxy.Request) proxy.Fault {
		if refused(r) {
			return proxy.Status(http.StatusForbidden)
		}
		return nil
	})
	a, ofA, ofB, _ := p.excepted()
	started := time.Now()
	reaper := p.serve(cluster.ReaperOptions{Server: front.URL})
	p.shows(reaper, "version=unknown", "policyExceptions=unknown", "resourceFilters=unknown", "labelProtection=unknown")
	p.Label(a, p.Off())
	p.undecided(reaper, ofA, api.VerdictUnknown, "PolicyException")
	p.Expect(scene.End{Untouched: []scene.Ref{ofA, ofB}})
	if n := strings.Count(reaper.Logs(), `"flag":"--kyverno-exceptions"`); n != 1 {
		p.Errorf("the log names the flag %d times", n)
	}
	tries := 0
	for _, r := range front.Requests() {
		if refused(r) {
			tries++
		}
	}
	// Three resources, each tried once a minute.
	if tries < 3 || tries > 3*(1+int(time.Since(started).Minutes())) {
		p.Errorf("it made %d requests that were refused", tries)
	}

	p.Must(reaper.Stop())
	reaper = p.serve(cluster.ReaperOptions{Server: front.URL, Args: []string{"--kyverno-exceptions=off", "--kyverno-version=v1.19.1"}})
	if warnings := p.shows(reaper, "version=1.19.1", "policyExceptions=off").Warnings; len(warnings) > 0 {
		p.Errorf("it still warns: %q", warnings)
	}
	p.Expect(scene.End{Gone: []scene.Ref{ofA}, Untouched: []scene.Ref{ofB}})
}
