package cluster

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	policyName  = "generate.kyverno.io/policy-name"
	triggerUID  = "generate.kyverno.io/trigger-uid"
	sourceUID   = "generate.kyverno.io/source-uid"
	cloneSource = "generate.kyverno.io/clone-source"
	managedBy   = "app.kubernetes.io/managed-by"
)

func configMap(name string, labels map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: name, Namespace: metav1.NamespaceDefault, Labels: labels, Finalizers: []string{"example.com/wait"},
	}}
}

func TestLabelProtection(t *testing.T) {
	c, err := Start(t.Context(), Options{Protected: true})
	check(t, err)
	t.Cleanup(c.Stop)
	ctx := t.Context()
	// First of all, since Start must not return before it is enforced.
	if err := c.Client.Create(ctx, configMap("early", map[string]string{policyName: "p"})); err == nil {
		t.Fatal("a labelled object was created right after Start")
	}

	kyverno, err := c.As(BackgroundUser)
	check(t, err)
	generated := map[string]string{policyName: "p", triggerUID: "1", managedBy: "kyverno"}
	for name, labels := range map[string]map[string]string{
		"generated": generated, "terminating": generated, "plain": nil,
		"source": {policyName: "p", cloneSource: ""}, "unnamed": {triggerUID: "1", managedBy: "helm"},
	} {
		check(t, kyverno.Create(ctx, configMap(name, labels)))
	}
	check(t, c.Client.Delete(ctx, configMap("terminating", nil)))

	type write func(client.Client) error
	create := func(labels map[string]string) write {
		return func(as client.Client) error { return as.Create(ctx, configMap("new", labels), client.DryRunAll) }
	}
	patch := func(name, body string) write {
		return func(as client.Client) error {
			return as.Patch(ctx, configMap(name, nil), client.RawPatch(types.MergePatchType, []byte(body)), client.DryRunAll)
		}
	}
	label := func(name, key, value string) write {
		return patch(name, fmt.Sprintf(`{"metadata": {"labels": {%q: %s}}}`, key, value))
	}
	writes := []struct {
		name    string
		write   write
		refused bool
	}{
		{"create labelled", create(generated), true},
		{"create labelled, of another kind", func(as client.Client) error {
			return as.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "new", Labels: generated}}, client.DryRunAll)
		}, true},
		{"create without policy-name", create(map[string]string{triggerUID: "1", managedBy: "kyverno"}), false},
		{"add policy-name", label("plain", policyName, `"p"`), true},
		{"change policy-name", label("generated", policyName, `"q"`), true},
		{"remove policy-name", label("generated", policyName, "null"), true},
		{"remove all labels", patch("generated", `{"metadata": {"labels": null}}`), true},
		{"add a generate label", label("generated", sourceUID, `""`), true},
		{"change a generate label", label("generated", triggerUID, `"2"`), true},
		{"remove a generate label", label("generated", triggerUID, "null"), true},
		{"change a generate label without policy-name", label("unnamed", triggerUID, `"2"`), false},
		{"add clone-source", label("generated", cloneSource, `""`), false},
		{"change clone-source", label("source", cloneSource, `"x"`), false},
		{"remove clone-source", label("source", cloneSource, "null"), false},
		{"add managed-by", label("source", managedBy, `"kyverno"`), true},
		{"change managed-by", label("generated", managedBy, `"helm"`), true},
		{"remove managed-by", label("generated", managedBy, "null"), true},
		{"remove managed-by without policy-name", label("unnamed", managedBy, "null"), false},
		{"remove managed-by while Terminating", label("terminating", managedBy, "null"), true},
		{"the same with the last finalizer", patch("terminating", `{"metadata": {"finalizers": null, "labels": {"`+managedBy+`": null}}}`), true},
		{"remove the last finalizer alone", patch("terminating", `{"metadata": {"finalizers": null}}`), false},
		{"add a finalizer", patch("generated", `{"metadata": {"finalizers": ["example.com/wait", "example.com/more"]}}`), false},
		{"add another label", label("generated", "team", `"a"`), false},
		{"annotate", patch("generated", `{"metadata": {"annotations": {"`+policyName+`": "q"}}}`), false},
		{"edit the data", patch("generated", `{"data": {"k": "v"}}`), false},
		{"delete", func(as client.Client) error { return as.Delete(ctx, configMap("generated", nil), client.DryRunAll) }, false},
	}
	for user, passes := range map[string]bool{
		"admin": false, accounts + "kyverno-reports-controller": false, "system:serviceaccount:other:" + background: false,
		AdmissionUser: true, BackgroundUser: true,
	} {
		as, err := c.As(user)
		check(t, err)
		for _, w := range writes {
			err := w.write(as)
			if err != nil && !strings.Contains(err.Error(), LabelRefusal) {
				t.Errorf("%s, as %s: %v", w.name, user, err)
			} else if want := w.refused && !passes; (err != nil) != want {
				t.Errorf("%s, as %s: refused is %t, want %t", w.name, user, !want, want)
			}
		}
	}
}
