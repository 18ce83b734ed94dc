package judge

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

func TestKyvernosFailureProvesOnlyTheFirstOfSeveralNamesakes(t *testing.T) {
	in := func(namespace string) cel.Key {
		return cel.Key{GroupKind: schema.GroupKind{Kind: "Secret"}, Namespace: namespace, Name: "creds"}
	}
	drifted := func(namespace string, immutable bool) Compared {
		return Compared{Object: &downstream.Object{Key: in(namespace)}, Immutable: immutable}
	}
	for name, c := range map[string]struct {
		Comparison
		want string
	}{
		"the only one":            {Comparison{Drifted: []Compared{drifted("b", false)}}, "b"},
		"an immutable one first":  {Comparison{Drifted: []Compared{drifted("a", true), drifted("b", true)}}, "a"},
		"a mutable one first":     {Comparison{Drifted: []Compared{drifted("a", false), drifted("b", true)}}, ""},
		"one that is going first": {Comparison{Drifted: []Compared{drifted("b", true)}, Terminating: []cel.Key{in("a")}}, ""},
	} {
		c.Generation = &decide.Generation{Keys: []cel.Key{in("a"), in("b")}}
		var got string
		for _, o := range c.Drifted {
			if c.Means(kyverno.Object{Kind: "Secret", Name: "creds"}, &o) {
				got += o.Object.Namespace
			}
		}
		if got != c.want {
			t.Errorf("%s: it means the one in %q, want %q", name, got, c.want)
		}
	}
}
