package cel_test

import (
	"encoding/json"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

func TestRender(t *testing.T) {
	const head = "'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 'a'}"
	for generate, want := range map[string]string{
		"generator.Apply('team', [{" + head + ", 'spec': {'by': object.metadata.name, 'size': 2000000}}])":                                                    `{"by":"app","size":2000000}`,
		"generator.Apply('team', [{" + head + ", 'spec': {'password': random(), 'user': 'u'}}])":                                                              `{"password":"` + cel.NotRepeatable + `","user":"u"}`,
		`[{template: {interpolate: cel, value: "apiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: x}\nspec:\n  by: (( object.metadata.name ))"}}]`: `{"by":"app"}`,
	} {
		objects, set := source{generate: generate}.mustCompile(t).Render(t.Context(), account(t), &world{})
		if set.Incomplete != "" || len(objects) != 1 {
			t.Fatalf("%s: got %v and %+v", generate, objects, set)
		}
		if got, err := json.Marshal(objects[set.Keys[0]].Object["spec"]); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v, want %s", generate, got, err, want)
		}
	}
}
