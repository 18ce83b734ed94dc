package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// stoppers each keep the ConfigMap a/one from being pruned or replaced.
var stoppers = map[string]struct {
	arrange func(r *rig)
	says    string
}{
	"off":                {func(r *rig) { r.annotate(configMaps, "a/one", annotation.Key, "off") }, "it has the annotation"},
	"Off":                {func(r *rig) { r.annotate(configMaps, "a/one", annotation.Key, "Off") }, annotation.Key},
	"confirm":            {func(r *rig) { r.annotate(configMaps, "a/one", annotation.Key, "confirm") }, "=confirm"},
	"off on the trigger": {func(r *rig) { r.annotate(accounts, "a/app", annotation.Key, "off") }, "its trigger has"},
	"OFF on the trigger": {func(r *rig) { r.annotate(accounts, "a/app", annotation.Key, "OFF") }, "its trigger has"},
	"the policy is back": {func(r *rig) { r.cluster.Apply(kubetest.Plain("ClusterPolicy", "old")) }, "policy old exists"},
	"an unread trigger":  {func(r *rig) { r.cluster.Fail("get serviceaccounts a/app metadata", kubetest.ErrForbidden) }, "may ask to keep it"},
	"a keep record": {func(r *rig) {
		o := downstream.Parse(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, r.cluster.Get(configMaps, "a/one"), nil)
		record := kubetest.Plain("Cleanup", "reaper/"+records.KeepName(o.Key))
		var err error
		record.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(new(records.KeepSpec(o, api.Keep{}, time.Now())))
		r.must(err)
		r.cluster.Apply(record)
	}, "keep it for good"},
}

func TestPruneAndReplaceAskTheTableAgainBeforeEachDeletion(t *testing.T) {
	for name, stopper := range stoppers {
		for command, plan := range map[string]func(r *rig) *Plan{
			"prune":   func(r *rig) *Plan { return r.prune(Pruning{}) },
			"replace": func(r *rig) *Plan { r.policy(true, "one"); return r.adopt(Adoption{Replace: true}) },
		} {
			inBubble(t, command+"/"+name, func(r *rig) {
				r.leftByClusterPolicy("one")
				p := plan(r)
				r.ends(p, "one planned")
				stopper.arrange(r)
				r.ends(r.run(p), "one skipped: "+stopper.says)
				r.is("one", "old", "team")
			})
		}
	}
}

func TestPruneLeavesWhatOthersMayWant(t *testing.T) {
	inBubble(t, "in the plan", func(r *rig) {
		for _, name := range []string{"wanted", "legacy", "free"} {
			r.left(name)
		}
		r.policy(true, "wanted")
		r.cluster.Apply(kubetest.Parse("{kind: ClusterPolicy, metadata: {name: other}, spec: {rules: [{generate: {kind: ConfigMap, name: legacy}}]}}"))
		r.ends(r.run(r.prune(Pruning{})), "wanted skipped: wants it", "legacy skipped: policy other may generate it", "free deleted")
		if got := r.cluster.Keys(configMaps); len(got) != 2 {
			r.Errorf("left are %q", got)
		}
	})
	inBubble(t, "its own trigger, after the plan", func(r *rig) {
		r.leftByClusterPolicy("one")
		r.cluster.Label(accounts, "a/app", "new")
		r.policy(true, "one")
		p := r.prune(Pruning{})
		r.cluster.Label(accounts, "a/app", "new=on")
		r.ends(r.run(p), "one skipped: wants it")
	})
	inBubble(t, "another trigger's lookup, after the plan", func(r *rig) {
		r.left("for-other")
		r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/other"))
		r.cluster.Apply(kubetest.Plain("Secret", "a/switch", "state=off"))
		r.cluster.Apply(kubetest.Policy{Name: "for", Condition: "resource.Get('v1', 'secrets', 'a', 'switch').metadata.labels.state == 'on'"}.Object())
		p := r.prune(Pruning{})
		r.ends(p, "for-other planned")
		r.cluster.Label("secrets", "a/switch", "state=on")
		r.ends(r.run(p), "for-other skipped: ServiceAccount a/other")
	})
}

func TestPruneReadsBack(t *testing.T) {
	inBubble(t, "Kyverno puts it back", func(r *rig) {
		r.remember(r.left("one"))
		r.ends(r.run(r.prune(Pruning{})), "one failed: kubectl rollout restart")
	})
	inBubble(t, "a finalizer is no failure", func(r *rig) {
		r.left("one")
		r.cluster.Edit(configMaps, "a/one", func(o *kubetest.Object) { o.SetFinalizers([]string{"example.com/slow"}) })
		r.ends(r.run(r.prune(Pruning{})), "one deleted: example.com/slow")
	})
	inBubble(t, "the read fails", func(r *rig) {
		r.left("one")
		r.cluster.Before("delete configmaps", func() error { r.cluster.Fail("get configmaps", kubetest.ErrForbidden); return nil })
		r.ends(r.run(r.prune(Pruning{})), "one failed: could not be read back")
	})
}

func TestABackupComesFirstAndHasNothingThatOnlyKyvernoMayWrite(t *testing.T) {
	for outcome, plan := range map[string]func(r *rig, file string) *Plan{
		deleted:  func(r *rig, file string) *Plan { return r.prune(Pruning{Backup: file}) },
		replaced: func(r *rig, file string) *Plan { return r.adopt(Adoption{Replace: true, Backup: file}) },
		adopted:  func(r *rig, file string) *Plan { return r.adopt(Adoption{Backup: file}) },
	} {
		inBubble(t, outcome, func(r *rig) {
			r.left("one")
			r.left("two")
			r.annotate(configMaps, "a/one", "generate.kyverno.io/provenance", "signature")
			if outcome != deleted {
				r.policy(true, "one", "two")
			}
			dir := r.TempDir()
			if err := plan(r, filepath.Join(dir, "missing", "backup.yaml")).Run(r.Context()); err == nil {
				r.Error("it ran without a backup")
			}
			r.is("one", "old", "team")

			file := filepath.Join(dir, "backup.yaml")
			p := plan(r, file)
			r.cluster.Before("get configmaps a/two metadata", func() error { r.cluster.Label(configMaps, "a/two", "edited=late"); return nil })
			r.ends(r.run(p), "one "+outcome, "two skipped: after it was written to the backup")
			text, err := os.ReadFile(file)
			r.must(err)
			if strings.Count(string(text), "from: team") != 2 || strings.Contains(string(text), "kyverno") || strings.Contains(string(text), "uid") {
				r.Errorf("the backup is:\n%s", text)
			}
		})
	}
}
