package server

import (
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
)

func TestAnExceptionCountsOnlyWhereKyvernoHonoursIt(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		enabled   kyverno.Toggle
		namespace string
		left      int
	}{
		"everywhere":           {kyverno.On, kyverno.AnyNamespace, 1},
		"in its namespace":     {kyverno.On, "a", 1},
		"in another namespace": {kyverno.On, "kyverno", 0},
		"switched off":         {kyverno.Off, "", 0},
		"not known":            {"", "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.options.KyvernoOverrides.Exceptions, r.options.KyvernoOverrides.ExceptionNamespace = test.enabled, test.namespace
				r.cluster.Apply(kubetest.Parse("{kind: PolicyException, metadata: {namespace: a, name: all}, spec: {policyRefs: [{kind: GeneratingPolicy, name: p}]}}"))
				r.generated("x", "p=on")
				r.kyverno(r.obediently)
				r.start(kubetest.Policy{Name: "p"})
				r.revoke("x")
				pass(3*sweepEvery + time.Second)
				r.wantCount(configMaps, test.left)
			})
		})
	}
}
