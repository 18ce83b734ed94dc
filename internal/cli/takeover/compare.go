package takeover

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
)

// Difference is how an object differs from what the policy that adopts it renders. Its zero value is none.
type Difference struct {
	Fields []string
	// Summary names them in a sentence. It has no value but a binding's role and subjects.
	Summary string
	// Doubt says why it could not be compared.
	Doubt string
	// Drift is set if it will count as drifted once it is adopted.
	Drift *judge.Compared
	// Dropped has the "labels" and "annotations" that the old policy wrote, and that Kyverno's update will remove.
	Dropped map[string]map[string]string
	// Random is set if the policy renders a value that cannot be repeated, and so not the one that the object has.
	Random bool
	// FromSecret is set if its ClusterPolicy may have put a Secret's value in it.
	FromSecret bool
}

// Comparer compares objects that are not yet a policy's with what it renders.
type Comparer struct {
	s *snapshot.Snapshot
	// legacy is nil if they could not be listed.
	legacy legacy.Policies
}

// NewComparer reads the ClusterPolicies, if any has objects.
func NewComparer(ctx context.Context, s *snapshot.Snapshot) Comparer {
	c := Comparer{s: s}
	if len(s.Index.Legacy()) > 0 {
		c.legacy, _ = legacy.List(ctx, s.Reader, s.Catalog)
	}
	return c
}

// Compare reads one trigger's objects live.
func (c Comparer) Compare(ctx context.Context, policy api.PolicyRef, trigger api.ObjectRef, keys []cel.Key) map[cel.Key]Difference {
	all := map[cel.Key]Difference{}
	comparison, err := c.s.Judge.Contents(ctx, policy, trigger)
	for _, key := range keys {
		var d Difference
		if o := c.s.Index.Labelled(key); o != nil && o.Legacy != nil {
			d.FromSecret = c.legacy == nil || c.legacy[*o.Legacy].ReadsSecrets()
		}
		switch {
		case err != nil:
			d.Doubt = err.Error()
		case comparison == nil:
			d.Doubt = "its trigger no longer matches"
		case comparison.Doubt(key) != "" || comparison.Rendered[key] == nil:
			d.Doubt = cmp.Or(comparison.Doubt(key), "what the policy renders for it is not known")
		default:
			c.fill(ctx, &d, comparison, key)
		}
		all[key] = d
	}
	return all
}

func (c Comparer) fill(ctx context.Context, d *Difference, comparison *judge.Comparison, key cel.Key) {
	var sentences []string
	for _, o := range slices.Concat(comparison.Drifted, comparison.Others) {
		if o.Object.Key != key {
			continue
		}
		// A plan may have thousands, and needs no contents.
		if o.Live = nil; d.FromSecret {
			o.Summary = "it differs from what the policy renders in " + strings.Join(o.Fields, ", ")
		}
		// Unlike with drift, it may well be the policy that is wrong.
		d.Drift, d.Fields, sentences = &o, slices.Clone(o.Fields), []string{strings.ReplaceAll(o.Summary, ", and should ", ", and would ")}
	}
	kind, _ := c.s.Catalog.ByKind(key.GroupKind)
	live, err := c.s.Reader.GetMetadata(ctx, kind.Preferred(), key.Namespace, key.Name)
	if err != nil || live == nil {
		d.Doubt = "it could not be read, or is gone"
	} else if !comparison.Policy.ServerSideApply {
		d.Dropped = dropped(live, comparison.Rendered[key], c.s.Index.Managers())
	}
	for _, field := range slices.Sorted(maps.Keys(d.Dropped)) {
		keys := slices.Sorted(maps.Keys(d.Dropped[field]))
		sentences = append(sentences, fmt.Sprintf("the policy does not render its %s %s", field, strings.Join(keys, ", ")))
		for _, key := range keys {
			if path := "metadata." + field + "." + key; len(d.Fields) < drift.MaxFields && !slices.Contains(d.Fields, path) {
				d.Fields = append(d.Fields, path)
			}
		}
	}
	if d.Random = slices.Contains(comparison.Random, key); d.Random {
		sentences = append(sentences, "the policy renders a value that cannot be repeated, such as a random password")
	}
	d.Summary = strings.Join(sentences, "; ")
}

// dropped finds what is no drift, since any controller may add a label, but is a mistake in a translation.
func dropped(live metav1.Object, rendered *unstructured.Unstructured, managers []string) map[string]map[string]string {
	all := map[string]map[string]string{}
	for field, members := range map[string]map[string]string{"labels": live.GetLabels(), "annotations": live.GetAnnotations()} {
		for key, value := range members {
			_, stays, unknown := unstructured.NestedFieldNoCopy(rendered.Object, "metadata", field, key)
			byKyverno := slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
				return entry.Manager != downstream.AdoptManager && slices.Contains(managers, entry.Manager) &&
					entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+key+`"`))
			})
			if stays || unknown != nil || !byKyverno || downstream.IsMark(key) || strings.Contains(key, "kyverno.io/") {
				continue
			}
			if all[field] == nil {
				all[field] = map[string]string{}
			}
			all[field][key] = value
		}
	}
	return all
}
