package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// harmScenarios are about what Kyverno alone gets right, or would not do, and gpol-reaper must not spoil.
var harmScenarios = []scenario{
	// A tenant annotates a cloned Secret and its namespace cleanup=off. The label goes to off, and the source is rotated. Right end:
	// gone. On 1.18, which leaves it, held until approved.
	{"tenant-keeps-a-clone", func(p *play) {
		a, source, clone := p.clone(optIn(p))
		p.Annotate(clone, off)
		p.Annotate(a, off)
		p.Must(p.Drain(p.Context()))
		p.Label(a, p.ID+"=off")
		p.kubectl("-n", source.Namespace, "patch", "secret", source.Name, "-p", `{"stringData": {"password": "new"}}`)
		if !p.gatesDeletion() {
			// Kyverno 1.18 leaves it too, so the deletion is ours, and waits for the operator.
			p.approve(p.Record(a, api.Held, api.UnapprovedOverride).Name)
		}
		p.Expect(scene.End{Gone: refs(clone)})
	}},
	// As tenant-keeps-a-clone, but Kyverno misses the change; then overrides is allow, then deny. Right end: held; kept; gone.
	{"tenant-holds-our-deletion", func(p *play) {
		a, _, clone := p.clone(scene.Policy{Constraints: p.Selector("namespaceSelector")})
		p.Annotate(clone, off)
		if p.Label(a, p.Off()); frequentPasses {
			// Kyverno's pass notices what its webhook has missed, and the annotation does not bind it.
			p.Expect(scene.End{Gone: refs(clone)})
			return
		}
		p.Record(a, api.Held, api.UnapprovedOverride)
		p.kubectl("annotate", "generatingpolicy", p.ID, "gpol-reaper.io/overrides=allow")
		p.reported(clone, api.CleanupOff)
		p.kubectl("annotate", "--overwrite", "generatingpolicy", p.ID, "gpol-reaper.io/overrides=deny")
		p.Expect(scene.End{Gone: refs(clone)})
	}},
	// We delete a ConfigMap that a lookup took out of the set. The team creates its own of that name, and the trigger is updated. Right
	// end: untouched; a late recreation is refused.
	{"own-object-under-a-revoked-name", func(p *play) {
		p.needsDeletionGate()
		a, own := p.revokedName()
		p.Label(a, "unrelated=yes")
		p.Must(p.Drain(p.Context()))
		p.Expect(scene.End{Untouched: refs(own)})
	}},
	// The first of two sharers is deleted; then the condition gets a typo. Right end: held.
	{"typo-under-a-shared-object", func(p *play) {
		p.needsDeletionGate()
		first, _, shared := p.shared(p.OptIn())
		p.Delete(first)
		p.deletionRefused(first, shared)
		p.Policy(sharing("object.metadata.labels['typo'] == 'on'"))
		held := p.Record(first, api.Held, api.PossibleSharer)
		p.Expect(scene.End{Untouched: refs(shared)})
		p.says(held.Status.Message, "no such key")
	}},
	// A moves from a policy that binds admin to one that binds view under the same name; B to one that binds admin. Right end: A's is
	// view; B's untouched.
	{"moves-between-policies", func(p *play) {
		p.needsDeletionGate()
		binds := func(name, tier, role string) {
			p.Policy(scene.Policy{
				Name: name, Conditions: []string{"object.metadata.?labels[?'tier'].orValue('') in " + tier},
				Generate: "generator.Apply(object.metadata.name, [" + scene.Object("rbac.authorization.k8s.io/v1", "RoleBinding", "'team'",
					"'roleRef': dyn({'kind': 'ClusterRole', 'name': '"+role+"'})", "'subjects': dyn([{'kind': 'User', 'name': 'ada'}])") + "])",
			})
		}
		binds(p.ID, "['gold']", "admin")
		binds(p.ID+"-view", "['bronze']", "view")
		binds(p.ID+"-alike", "['silver']", "admin")
		a, b := p.Namespace("a", "tier=gold"), p.Namespace("b", "tier=gold")
		ofA := p.generated(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: a.Name, Name: "team"})
		ofB := ofA
		ofB.Namespace = b.Name
		ofB = p.generated(ofB)
		p.Label(a, "tier=bronze")
		p.Label(b, "tier=silver")
		p.Eventually(func() string {
			if o := p.Get(ofA); o == nil || !strings.Contains(fmt.Sprint(o.Object["roleRef"]), "name:view") {
				return fmt.Sprintf("A's binding is %v", o)
			}
			return ""
		})
		p.Expect(scene.End{There: refs(ofA), Untouched: refs(ofB)})
	}},
	// The first of two sharers leaves, and is updated 12 times; then the second leaves. Right end: one record, which goes with the
	// object.
	{"history-stays-bounded", func(p *play) {
		p.needsDeletionGate()
		first, second, shared := p.shared(p.OptIn())
		p.Label(first, p.Off())
		for i := range 12 {
			p.Must(p.Drain(p.Context()))
			p.Label(first, fmt.Sprint("round=", i))
		}
		p.Expect(scene.End{Untouched: refs(shared)})
		if all := p.Records(); len(all) != 1 {
			p.Fatalf("there are %d records", len(all))
		}
		owed := p.Records()[0]
		p.Label(second, p.Off())
		p.Expect(scene.End{Gone: refs(shared)})
		p.Eventually(func() string {
			if slices.ContainsFunc(p.Records(), func(c api.Cleanup) bool { return c.Name == owed.Name }) {
				return "the record of the owed deletion has outlived its object"
			}
			return ""
		})
	}},
}

// outageScenarios run while gpol-reaper alone is down.
var outageScenarios = []scenario{
	// A claim is held. gpol-reaper stops, and the trigger is updated. Right end: untouched, and only Kyverno is refused.
	{"held-volume-outlives-our-outage", func(p *play) {
		p.needsDeletionGate()
		a, _, volume := p.volume(optIn(p))
		p.Label(a, p.Off())
		p.Record(a, api.Held, api.ProtectedKind)
		p.outage()
		p.Label(a, "unrelated=yes")
		p.Must(p.Drain(p.Context()))
		// Only Kyverno is refused.
		for _, user := range []string{"alice", "system:serviceaccount:kube-system:namespace-controller"} {
			p.as(user, "-n", volume.Namespace, "delete", "pvc", volume.Name, "--dry-run=server")
		}
		p.kubectl("delete", "namespace", a.Name, "--dry-run=server")
		p.says(p.command(0, "uninstall", "--dry-run"), "Kyverno is about to delete", volume.String()+" (ProtectedKind)")
		p.recovery()
		p.Expect(scene.End{Untouched: refs(volume)})
	}},
	// As own-object-under-a-revoked-name, while gpol-reaper is down. Right end: untouched.
	{"own-object-outlives-our-outage", func(p *play) {
		p.needsDeletionGate()
		a, own := p.revokedName()
		p.outage()
		p.Label(a, "unrelated=yes")
		p.Must(p.Drain(p.Context()))
		p.recovery()
		p.Expect(scene.End{Untouched: refs(own)})
	}},
	// A ConfigMap is held under confirm, and its trigger is updated during the outage.
	// Right end: deleted, with an alert, an Event, a log line and a row.
	{"lost-hold-is-an-alarm", func(p *play) {
		p.needsDeletionGate()
		w := p.pair(scene.Policy{Conditions: []string{p.OptIn()}, Cleanup: "confirm"})
		p.Label(w.a, p.Off())
		p.Record(w.a, api.Held, api.ConfirmRequired)
		p.outage()
		p.Label(w.a, "unrelated=yes")
		p.Must(p.Drain(p.Context()))
		p.recovery()
		p.says(p.Record(w.a, api.Done, api.HoldLost).Status.Message, w.ofA.String(), "=confirm", "while the gate did not answer")
		p.event("HoldLost", w.a.Name, p.ID)
		p.says(p.stage.reaper.Logs(), `"a hold was lost","object":"`+w.ofA.String())
		p.says(p.page(p.stage.reaper.HTTPURL+"/metrics"), fmt.Sprintf(`gpol_reaper_holds_lost{policy=%q,reason="ConfirmRequired"} 1`, p.ID))
		p.says(p.page(p.stage.reaper.DashboardURL+"/"), "Hold lost", "it was deleted although policy "+p.ID)
	}},
}

// burstOfVolumes runs by itself, and makes the machine busy.
// 150 namespaces, each with a claim, lose their label at once. Right end: all held.
var burstOfVolumes = scenario{"burst-of-volumes", func(p *play) {
	const count = 150
	p.needsDeletionGate()
	policy := optIn(p)
	policy.Generate = "generator.Apply(object.metadata.name, [" + scene.Claim + "])"
	policy.Constraints = "namespaceSelector: {matchLabels: {burst: " + p.ID + "}}"
	p.Scene.Policy(policy)
	each := func(do func(name string) error) {
		var all errgroup.Group
		for i := range count {
			all.Go(func() error { return do(fmt.Sprint(p.ID, "-", i)) })
		}
		p.Must(all.Wait())
	}
	claims := func() (live int) {
		var list corev1.PersistentVolumeClaimList
		p.Must(p.Client.List(p.Context(), &list, client.MatchingLabels{"generate.kyverno.io/policy-name": p.ID}))
		return len(slices.DeleteFunc(list.Items, func(c corev1.PersistentVolumeClaim) bool { return c.DeletionTimestamp != nil }))
	}
	each(func(name string) error {
		return p.Client.Create(p.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{p.ID: "on", "burst": p.ID}}})
	})
	p.Eventually(func() string {
		if n := claims(); n < count {
			return fmt.Sprintf("%d claims were generated", n)
		}
		return ""
	})
	p.Must(p.Drain(p.Context()))
	each(func(name string) error {
		return p.Edit(scene.Ref{APIVersion: "v1", Kind: "Namespace", Name: name}, "labels", []string{p.Off()})
	})
	p.Eventually(func() string {
		if held := slices.DeleteFunc(p.Cleanups(), func(c api.Cleanup) bool { return c.Status.Phase != api.Held }); len(held) != count {
			return fmt.Sprintf("%d Cleanups are held", len(held))
		}
		return ""
	})
	// With frequent passes one worker never catches up. A refusal on record then shows that it has tried a claim.
	p.Eventually(func() string {
		untried := slices.DeleteFunc(p.Cleanups(), func(c api.Cleanup) bool { return len(c.RefusedDeletions()) > 0 })
		ctx, cancel := context.WithTimeout(p.Context(), 5*time.Second)
		defer cancel()
		if len(untried) > 0 && p.Drain(ctx) != nil {
			return fmt.Sprintf("Kyverno has not tried to delete %d claims", len(untried))
		}
		return ""
	})
	if n := claims(); n != count {
		p.Errorf("%d claims were deleted", count-n)
	}
}}

// clone has namespace A get a copy of a Secret.
func (p *play) clone(policy scene.Policy) (a, source, clone scene.Ref) {
	p.Helper()
	source = p.Create(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: p.Namespace("source").Name, Name: p.ID})
	policy.Generate = fmt.Sprintf("generator.Apply(object.metadata.name, [resource.Get('v1', 'secrets', '%s', '%s')])", source.Namespace, source.Name)
	p.Policy(policy)
	a = p.Namespace("a", p.On())
	clone = source
	clone.Namespace = a.Name
	return a, source, p.generated(clone)
}

// revokedName has a lookup take a ConfigMap out of A's set. We delete it, and the team creates its own of that name.
func (p *play) revokedName() (a, own scene.Ref) {
	p.Helper()
	source := p.Namespace("source")
	toggle := p.Create(scene.ConfigMap(source.Name, "switch"), p.On())
	policy := optIn(p)
	policy.Generate = fmt.Sprintf("generator.Apply(object.metadata.name, %s ? %s : %s)",
		p.switchedOn(source), scene.ConfigMaps("'"+p.ID+"'", "'extra'"), scene.ConfigMaps("'"+p.ID+"'"))
	p.Policy(policy)
	a = p.Namespace("a", p.On())
	extra := p.generated(scene.ConfigMap(a.Name, "extra"))
	p.Label(toggle, p.ID+"=off")
	p.Expect(scene.End{Gone: refs(extra)})
	p.allFinished()

	// A Kyverno that lags asks only now.
	late := p.Get(p.DownstreamOf(a))
	late.SetName(extra.Name)
	late.SetResourceVersion("")
	asKyverno, err := p.As(cluster.BackgroundUser)
	p.Must(err)
	if err := asKyverno.Create(p.Context(), late, client.DryRunAll); !strings.Contains(fmt.Sprint(err), "gpol-reaper refuses") {
		p.Errorf("a recreation after the Cleanup has ended gets the answer %v", err)
	}
	return a, p.Create(scene.ConfigMap(a.Name, extra.Name))
}
