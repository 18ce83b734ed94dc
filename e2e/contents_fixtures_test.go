package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func (p *play) repairs() bool { return p.KyvernoAtLeast("1.19.1") }

func (p *play) needsRepairs() {
	if !p.repairs() {
		p.Skip("skipped: before 1.19.1 Kyverno updates no object in place, so drift is only reported")
	}
}

// generating is a policy for the Namespaces that opt in.
func (p *play) generating(object string) scene.Policy {
	return scene.Policy{Conditions: []string{p.OptIn()}, Generate: "generator.Apply(object.metadata.name, [" + object + "])"}
}

// binding takes expressions.
func (p *play) binding(user, role string) scene.Policy {
	return p.generating(scene.Binding("'team'", user, role))
}

func bindingIn(namespace scene.Ref) scene.Ref {
	return scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: namespace.Name, Name: "team"}
}

// admin applies a policy, and gives it a namespace labelled role=admin.
func (p *play) admin(policy scene.Policy) (a, binding scene.Ref) {
	p.Helper()
	p.Policy(policy)
	a = p.Namespace("a", p.On(), "role=admin")
	return a, p.generated(bindingIn(a))
}

// read is the expression that looks a ConfigMap or a Secret up.
func read(ref scene.Ref) string {
	return fmt.Sprintf("dyn(resource.Get('v1', '%ss', '%s', '%s'))", strings.ToLower(ref.Kind), ref.Namespace, ref.Name)
}

func (p *play) secret(namespace scene.Ref, password string) scene.Ref {
	p.Helper()
	secret := p.Create(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: namespace.Name, Name: p.ID})
	p.rotate(secret, password)
	return secret
}

func (p *play) rotate(secret scene.Ref, password string) {
	p.Helper()
	p.patch(secret, fmt.Sprintf(`{"stringData": {"password": %q}}`, password), "rotator")
}

func (p *play) cloneOf(source scene.Ref) scene.Ref {
	p.Helper()
	p.Policy(p.generating(read(source)))
	source.Namespace = p.Namespace("a", p.On()).Name
	return p.generated(source)
}

func (p *play) patch(ref scene.Ref, patch, manager string) {
	p.Helper()
	p.Must(p.Client.Patch(p.Context(), p.Get(ref), client.RawPatch(types.MergePatchType, []byte(patch)), client.FieldOwner(manager)))
}

// awaitKyvernosWatch returns once Kyverno has handled every earlier event of a downstream's kind.
// It then strips an annotation, which is no drift, and so is left alone by gpol-reaper.
func (p *play) awaitKyvernosWatch(downstream scene.Ref) {
	p.Helper()
	p.Eventually(func() string {
		if err := p.Edit(downstream, "annotations", []string{"probe=x"}); err != nil {
			return err.Error()
		}
		return ""
	})
	p.Eventually(func() string {
		if o := p.Get(downstream); o != nil && o.GetAnnotations()["probe"] != "" {
			return "Kyverno has not stripped the annotation"
		}
		return ""
	})
}

func (p *play) file(text string) string {
	p.Helper()
	name := filepath.Join(p.TempDir(), "policy.yaml")
	p.Must(os.WriteFile(name, []byte(text), 0o600))
	return name
}

// say spells what an object grants or holds.
func (p *play) say(ref scene.Ref) string {
	p.Helper()
	o := p.Get(ref)
	switch {
	case o == nil:
		return "missing"
	case len(o.GetOwnerReferences()) > 0:
		return "owned"
	case ref.Kind == "RoleBinding":
		role, _, _ := unstructured.NestedString(o.Object, "roleRef", "name")
		subjects, _, _ := unstructured.NestedSlice(o.Object, "subjects")
		for _, subject := range subjects {
			role += fmt.Sprint(" to ", subject.(map[string]any)["name"])
		}
		return role
	case o.Object["spec"] != nil:
		return fmt.Sprint(o.Object["spec"])
	}
	data, _, _ := unstructured.NestedStringMap(o.Object, "data")
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		value := data[key]
		if decoded, err := base64.StdEncoding.DecodeString(value); ref.Kind == "Secret" && err == nil {
			value = string(decoded)
		}
		pairs = append(pairs, key+"="+value)
	}
	return strings.Join(pairs, " ")
}

// contents has what each object should say.
type contents map[scene.Ref]string

func (p *play) wrong(want contents) string {
	for ref, text := range want {
		if got := p.say(ref); got != text {
			return fmt.Sprintf("drift: %s says %q, want %q", ref, got, text)
		}
	}
	return ""
}

func (p *play) reach(want contents) {
	p.Helper()
	p.Eventually(func() string { return p.wrong(want) })
}

// settle waits until the objects have said it for some seconds.
func (p *play) settle(want contents, untouched ...scene.Ref) {
	p.Helper()
	p.Expect(scene.End{Untouched: untouched, Also: func() string {
		time.Sleep(time.Duration(len(want)) * 20 * time.Millisecond)
		return p.wrong(want)
	}})
}

// steady returns what an object has said for some seconds. Kyverno's first pass over a new policy can come late, and renders it again.
func (p *play) steady(ref scene.Ref) (says string) {
	p.Helper()
	p.Expect(scene.End{Also: func() string {
		before := says
		if says = p.say(ref); says != before {
			return ref.String() + " keeps changing"
		}
		return ""
	}})
	return says
}

// drifted waits until the server lists an object, and checks that audit does too.
func (p *play) drifted(object scene.Ref, reason api.Reason, field string) {
	p.Helper()
	if alone {
		return
	}
	p.Eventually(func() string {
		if all := items[finding](p, "drifted"); !slices.ContainsFunc(all, func(f finding) bool { return f.Downstream.String() == object.String() && f.Reason == string(reason) }) {
			return fmt.Sprintf("%s is not listed as drifted with %s: %+v", object, reason, all)
		}
		return ""
	})
	p.audited(object, field)
}

func (p *play) audited(object scene.Ref, field string, args ...string) {
	p.Helper()
	out := p.command(1, append([]string{"audit", "-n", object.Namespace, "-o", "json", "--fail-on=drifted"}, args...)...)
	var found struct{ Drifted []report.Finding }
	p.Must(json.NewDecoder(strings.NewReader(out[strings.Index(out, "{"):])).Decode(&found))
	if len(found.Drifted) != 1 || found.Drifted[0].Downstream.String() != object.String() || !slices.Equal(found.Drifted[0].Fields, []string{field}) {
		p.Errorf("audit lists %+v as drifted, want %s with %s", found.Drifted, object, field)
	}
}
