package settings_test

import (
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// reconfigure sets keys of Kyverno's ConfigMap, until the step ends.
func (p play) reconfigure(data map[string]string) {
	p.Helper()
	ctx, configMaps := context.WithoutCancel(p.Context()), p.Kube.CoreV1().ConfigMaps(cluster.KyvernoNamespace)
	config, err := configMaps.Get(ctx, "kyverno", metav1.GetOptions{})
	p.Must(err)
	before := maps.Clone(config.Data)
	maps.Copy(config.Data, data)
	config, err = configMaps.Update(ctx, config, metav1.UpdateOptions{})
	p.Must(err)
	p.Cleanup(func() {
		config.Data, config.ResourceVersion = before, ""
		_, err := configMaps.Update(ctx, config, metav1.UpdateOptions{})
		p.Must(err)
	})
}

// leftOutTriggers has the policy backfill, and Kyverno's ConfigMap leave triggers out in each way that it can.
func leftOutTriggers(p play) {
	p.reconfigure(map[string]string{
		"webhooks": `{"namespaceSelector": {"matchExpressions": [{"key": "exempt", "operator": "DoesNotExist"}]},
			"objectSelector": {"matchExpressions": [{"key": "unseen", "operator": "DoesNotExist"}]}}`,
		"matchConditions": `[{"name": "never", "expression": "false"}]`,
	})
	p.Policy(scene.Policy{Conditions: []string{p.OptIn()}, GenerateExisting: true})
	p.serve(cluster.ReaperOptions{})
	exempt, unseen := p.DownstreamOf(p.Namespace("exempt", p.On(), "exempt=yes")), p.DownstreamOf(p.Namespace("unseen", p.On(), "unseen=yes"))
	// Kyverno does not apply the ConfigMap's matchConditions to a GeneratingPolicy, so they exclude nothing.
	heard := p.Generated(p.DownstreamOf(p.Namespace("heard", p.On())))
	p.Expect(scene.End{Gone: []scene.Ref{exempt, unseen}, Untouched: []scene.Ref{heard}})
	if out := p.command("", "backfill", "--policy", p.ID); !strings.Contains(out, "Nothing is known to be missing") || len(p.Records()) > 0 {
		p.Errorf("want nothing missing, and no record: %s%+v", out, p.Records())
	}

	p.reconfigure(map[string]string{"excludeUsernames": "alice"})
	// The audit takes longer than Kyverno and the server do to hear of that.
	p.audit("")
	alice, err := p.As("alice")
	p.Must(err)
	hers := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.ID + "-hers", Labels: map[string]string{p.ID: "on"}}}
	p.Must(alice.Create(p.Context(), hers))
	p.command("", "backfill", "--policy", p.ID)
	p.Expect(scene.End{Gone: []scene.Ref{scene.ConfigMap(hers.Name, p.ID)}})
	if missing := p.audit("").Missing; len(missing) != 1 || missing[0].Reason != api.MayBeExcluded {
		p.Errorf("want alice's as %s: %+v", api.MayBeExcluded, missing)
	}
}
