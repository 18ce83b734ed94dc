package judge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Comparison is what a trigger's objects say, against what its policy renders now.
type Comparison struct {
	*decide.Generation
	// Drifted are the downstreams that differ, and for which this trigger's rendering is the one that counts.
	Drifted []Compared
	// Others differ too, but are unadopted, or another trigger's.
	Others               []Compared
	Missing, Terminating []cel.Key
	// Unknown are the downstreams whose rendering is too large, or is not JSON.
	Unknown []cel.Key
	// alike are the objects that were read, and do not count as drifted.
	alike map[cel.Key]alike
	// Rendered has each wanted object as the policy hands it to Kyverno. Only Contents keeps these.
	Rendered map[cel.Key]*unstructured.Unstructured
}

type alike struct {
	rendered, live drift.Digest
	version        string
}

// Compared is one object that differs.
type Compared struct {
	Object *downstream.Object
	Fields []string
	// Summary names the fields in a sentence. It has no value but a binding's role and subjects.
	Summary string
	// Rendered tells one rendering of it from another.
	Rendered drift.Digest
	// Managers own the fields that differ.
	Managers []string
	// Skipped is set if Kyverno leaves it alone, because its labels name another trigger or policy.
	Skipped bool
	// Immutable is set if it is known that an update fails, and Replaceable if a replacement loses nothing.
	Immutable, Replaceable bool
	// Predates is set if it is older than the policy's last edit.
	Predates bool
	// Live may hold a Secret's contents. Only Contents keeps it.
	Live *unstructured.Unstructured
}

// Find returns a downstream that has drifted, or nil. c may be nil.
func (c *Comparison) Find(key cel.Key) *Compared {
	if c == nil {
		return nil
	}
	if i := slices.IndexFunc(c.Drifted, func(o Compared) bool { return o.Object.Key == key }); i >= 0 {
		return &c.Drifted[i]
	}
	return nil
}

// Means reports whether the object that Kyverno's failure names is o. The failure gives no namespace, and Kyverno stops at
// its first error. So among namesakes it can only be the first that is not right, and only if that is known to be immutable.
func (c *Comparison) Means(failed kyverno.Object, o *Compared) bool {
	named := func(key cel.Key) bool { return failed == kyverno.Object{Kind: key.Kind, Name: key.Name} }
	wrong := slices.DeleteFunc(slices.Clone(c.Keys), func(key cel.Key) bool {
		other := c.Find(key)
		return !named(key) || ((other == nil || other.Skipped) && !slices.Contains(c.Missing, key) && !slices.Contains(c.Terminating, key))
	})
	return len(wrong) > 0 && wrong[0] == o.Object.Key && (len(wrong) == 1 || o.Immutable)
}

// Cleared reports whether the reads saw the very contents of a Difference, and found no drift. Otherwise they may just have come at a good moment.
func (c *Comparison) Cleared(d index.Difference) bool {
	if c == nil {
		return false
	}
	a, found := c.alike[d.Object.Key]
	// The inventory has the preferred version, so its digest says nothing about another.
	return found && a.rendered == d.Rendered && (a.live == d.Live || a.version != d.Object.Version)
}

// Doubt says why it is not known whether a downstream has drifted, or returns "". c may be nil.
func (c *Comparison) Doubt(key cel.Key) string {
	switch {
	case c == nil:
	case slices.Contains(c.Unknown, key):
		return "what the policy renders for it is too large to compare, or is not JSON"
	case c.Admitted.Verdict.Result != cel.Match:
		return c.Admitted.Verdict.String()
	case !slices.Contains(c.Admitted.Wanted.Keys, key):
		return c.Admitted.Wanted.Detail
	}
	return ""
}

// Transient reports whether a lookup has failed. c may be nil.
func (c *Comparison) Transient() bool {
	return c != nil && (c.Admitted.Verdict.Cause == cel.LookupFailed || c.Admitted.Wanted.Incomplete == cel.LookupFailed)
}

// Compare is Contents, less the contents.
func (j *Judge) Compare(ctx context.Context, policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef) (*Comparison, error) {
	c, err := j.Contents(ctx, policy, trigger)
	if c != nil {
		c.Rendered, c.Others = nil, nil
		for i := range c.Drifted {
			c.Drifted[i].Live = nil
		}
	}
	return c, err
}

// Contents renders from live reads, and reads each wanted object whose digest in the inventory does
// not fit. It returns nil where Generation does. It does not ask whether the policy is synchronized.
func (j *Judge) Contents(ctx context.Context, policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef) (*Comparison, error) {
	g, rendered, err := j.generation(ctx, policy, trigger)
	if g == nil {
		return nil, err
	}
	c := &Comparison{Generation: g, Rendered: rendered.objects, alike: map[cel.Key]alike{}}
	for _, key := range g.Keys {
		want, listed := rendered.admitted[key], j.Index.Downstream(key)
		if want != nil && listed != nil && listed.DeletedAt == nil && want.Digest().Fits(drift.Digest(listed.Contents)) {
			continue
		} else if want == nil && listed != nil {
			c.Unknown = append(c.Unknown, key)
			continue
		}
		live, err := j.readWhole(ctx, key, want)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s could not be read: %w", key, err)
		case live == nil:
			c.Missing = append(c.Missing, key)
		case live.GetDeletionTimestamp() != nil:
			c.Terminating = append(c.Terminating, key)
		case want != nil && g.Admitted.Verdict.Result == cel.Match:
			if j.addCompared(c, live, want, rendered.requested[key]); c.Find(key) == nil {
				c.alike[key] = alike{want.Digest(), drift.DigestOf(live, j.Index.Managers()), live.GroupVersionKind().Version}
			}
		}
	}
	return c, nil
}

// readWhole reads in the version of the rendering, if there is one.
func (j *Judge) readWhole(ctx context.Context, key cel.Key, rendered *drift.Rendered) (*unstructured.Unstructured, error) {
	kind, served := j.Catalog.ByKind(key.GroupKind)
	if !served {
		return nil, fmt.Errorf("the cluster does not serve the kind %s", key.GroupKind)
	}
	resource := kind.Preferred()
	if rendered != nil && kind.Serves(rendered.Kind.Version) {
		resource = kind.At(rendered.Kind.Version)
	}
	return j.Reader.Get(ctx, resource, key.Namespace, key.Name)
}

func (j *Judge) addCompared(c *Comparison, live *unstructured.Unstructured, admitted, requested *drift.Rendered) {
	d := drift.Compare(admitted, live, j.Index.Managers())
	// Kyverno's hourly pass renders as it does for a request of ours.
	if !d.Drifted() || (requested != nil && !drift.Compare(requested, live, j.Index.Managers()).Drifted()) {
		return
	}
	o := j.Index.Parse(live.GroupVersionKind(), kube.MetadataOf(live))
	compared := Compared{
		Object: o, Fields: d.Shown(), Summary: summary(d, admitted, live, j.fromSecret(c.Policy, o)), Managers: d.Managers(live), Live: live, Rendered: admitted.Digest(),
		Skipped:   o.Subject.Policy != c.Policy.Name || o.TriggerUID != c.Trigger.UID || live.GetLabels()[downstream.ManagedByLabel] != "kyverno",
		Immutable: d.Immutable(live), Replaceable: admitted.Replaceable() && !d.HasOthersKeys(live, j.Index.Managers()),
		Predates: live.GetCreationTimestamp().Unix() <= c.Policy.Edited,
	}
	if j.counts(c.Generation, o) {
		c.Drifted = append(c.Drifted, compared)
	} else {
		c.Others = append(c.Others, compared)
	}
}

// counts reports whether an object must say what this trigger renders. The index knows who else has a say.
func (j *Judge) counts(g *decide.Generation, o *downstream.Object) bool {
	subject := downstream.Subject{Policy: g.Policy.Name, Trigger: downstream.KeyOf(g.Trigger)}
	switch {
	case !g.Policy.Synchronized || o.Origin == downstream.Foreign:
		return false
	case o.Subject == subject:
		return g.Policy.Namespace == "" || !slices.ContainsFunc(j.Index.WantedBy(o.Key), func(e *index.Entry) bool { return e.Policy.Namespace == "" })
	}
	d, differs := j.Index.Difference(o.Key)
	exclusion, _ := decide.Excluded(g)
	return differs && d.Entry.Subject() == subject && d.Entry.Policy.Key() == g.Policy.Key() && exclusion != decide.TriggerExcluded && j.Policies.Set().LooksAfter(o)
}

// fromSecret reports whether the policy that renders an object, or the one on its labels, may have put a Secret's value in it.
func (j *Judge) fromSecret(renders policies.Policy, o *downstream.Object) bool {
	reads := func(p policies.Policy) bool { return policies.ReadsSecrets(p.Policy) }
	return reads(renders) || slices.ContainsFunc(j.Policies.Set().Named(o.Subject.Policy), reads)
}

func summary(d drift.Difference, rendered *drift.Rendered, live *unstructured.Unstructured, fromSecret bool) string {
	const most = 3
	text := "it differs from what the policy renders in " + strings.Join(d.Shown()[:min(len(d.Fields), most)], ", ")
	if len(d.Fields) > most {
		text += fmt.Sprintf(" and %d more fields", len(d.Fields)-most)
	}
	if grants := d.Grants(rendered, live); grants != "" && !fromSecret {
		text += " (" + grants + ")"
	}
	return text
}

// AsWritten returns a copy of a rendered object as Kyverno would send it for a trigger, with null for what cannot be repeated.
func AsWritten(g *decide.Generation, key cel.Key, rendered *unstructured.Unstructured) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: cel.Repeatable(rendered.Object)}
	if from := object.GetNamespace(); from != "" && from != key.Namespace {
		object.SetOwnerReferences(nil)
	}
	object.SetNamespace(key.Namespace)
	object.SetLabels(downstream.Relabel(object.GetLabels(), g.Policy.Name, g.Trigger))
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetCreationTimestamp(metav1.Time{})
	object.SetManagedFields(nil)
	return object
}

// IsStale reports whether an object that is being created differs from what a trigger renders for it now.
func (j *Judge) IsStale(ctx context.Context, policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef, key cel.Key, object *unstructured.Unstructured) (bool, error) {
	_, rendered, err := j.generation(ctx, policy, trigger)
	want := rendered.admitted[key]
	return want != nil && drift.Compare(want, object, nil).Drifted(), err
}
