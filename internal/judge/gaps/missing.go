package gaps

import (
	"cmp"
	"context"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// generatesOnCreate is false for a policy that waits for an event, which may never have happened.
func (s *search) generatesOnCreate(w want) bool {
	trigger, _ := s.Catalog.ByKind(w.Subject().Trigger.GroupKind)
	return w.policy.GeneratesOn(admissionregistrationv1.Create, trigger.GroupResource())
}

// unevaluated reports a trigger that may lack anything. One that has downstreams shows among the undecided.
func (s *search) unevaluated(w want) {
	reason := api.SetIncomplete
	if w.Wanted.Incomplete == cel.LookupFailed {
		reason = api.ReadFailed
	}
	if s.generatesOnCreate(w) && len(s.Index.Downstreams(w.Subject())) == 0 {
		s.gaps.Unevaluated = append(s.gaps.Unevaluated, w.finding(api.ObjectRef{}, report.None, reason, w.Wanted.Detail))
	}
}

// reportMissing comes when all absences are known, since the cause of one fails the request for the others.
func (s *search) reportMissing() {
	mended := s.noteBlockages()
	for _, a := range s.absent {
		f := s.missing(a)
		if s.gaps.Missing = append(s.gaps.Missing, f); mended[a.request()] && f.Action == report.Generate && s.Mended != nil {
			s.Mended(f)
		}
	}
}

// missing gives the cause where one can be found.
func (s *search) missing(a absence) report.Finding {
	w, key := a.want, a.key
	action, automatic := report.Backfill, w.policy.Backfills() && !s.Judge.Observe
	g, particulars := w.expected, s.particulars(w, key)
	if w.source.Name != "" {
		// The remedy goes on from when the source exists.
		g = s.Judge.Expected(w.policy, w.Trigger(), w.Verdict, cel.Set{Keys: w.Keys})
		g.Metadata, particulars.Source = w.expected.Metadata, s.Judge.Ref(w.source)
	}
	obstacle := decide.Obstacle(g, api.DownstreamMissing, w.Keys)
	switch particulars.NoBackfill = decide.Obstacle(g, "", w.Keys) != ""; {
	case particulars.NoBackfill:
		action = report.None
	case automatic && obstacle == "":
		action = report.Generate
	}
	exclusion, why := decide.Excluded(w.expected)
	reason, message := api.Missing, "Kyverno did not generate it, or it was deleted"
	switch failure, failed := s.failure(w); {
	case a.reason != "":
		action, reason, message = report.None, a.reason, a.message
	case failed && policies.TouchesSecrets(w.Policy):
		reason, message = api.RequestFailed, "Kyverno's request failed; its message is withheld, because it could quote a Secret"
	case failed:
		reason, message = api.RequestFailed, "Kyverno's request failed: "+failure
	case exclusion != decide.NotExcluded && action == report.None:
		reason, message = api.MayBeExcluded, why
	case w.Created <= w.policy.Created && !w.policy.GenerateExisting:
		reason, message = api.OlderThanPolicy, "its trigger is older than the policy, which has generateExisting off"
	}
	switch {
	case action == report.None && (reason == api.Missing || reason == api.RequestFailed || reason == api.OlderThanPolicy):
		message += "; Kyverno cannot safely be asked for it"
	case action == report.Backfill && automatic:
		message += "; it is not generated automatically: " + obstacle
	}
	f := w.finding(s.Judge.Ref(key), action, reason, message)
	f.Particulars = particulars
	return f
}

func (s *search) particulars(w want, key cel.Key) report.Particulars {
	kind, _ := s.Catalog.ByKind(key.GroupKind)
	return report.Particulars{
		Resource: kind.GroupResource(),
		NoUpdate: !w.policy.Admission || !w.policy.GeneratesOn(admissionregistrationv1.Update, w.expected.Resource),
	}
}

// withoutSources returns what a trigger would want if the objects that it clones existed, and the first that does not.
func (s *search) withoutSources(w want) (keys []cel.Key, source cel.Key) {
	ref := w.Trigger()
	kind, _ := s.Catalog.ByKind(ref.GroupVersionKind().GroupKind())
	if len(w.Policy.Lookups()) == 0 || w.Wanted.Incomplete != cel.Failed {
		return nil, cel.Key{}
	}
	input := cel.Trigger{Resource: kind.At(ref.GroupVersionKind().Version), Namespace: s.Index.Namespace(ref.Namespace)}
	if input.Object, _ = s.Reader.Get(s.ctx, input.Resource, ref.Namespace, ref.Name); input.Object == nil {
		return nil, cel.Key{}
	}
	lookups := &placeholders{Cluster: s.lookups, catalog: s.Catalog}
	if set := w.Policy.Wanted(s.ctx, input, lookups); set.Incomplete == "" && lookups.first.Name != "" {
		return set.Keys, lookups.first
	}
	return nil, cel.Key{}
}

// placeholders answers with an empty object where there is none.
type placeholders struct {
	cel.Cluster
	catalog *kube.Catalog
	first   cel.Key
}

func (p *placeholders) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, subresources ...string) (*unstructured.Unstructured, error) {
	object, err := p.Cluster.Get(ctx, resource, namespace, name, subresources...)
	if object != nil || err != nil {
		return object, err
	}
	kind, _ := p.catalog.ByResource(resource.GroupResource())
	object = &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind.WithVersion(resource.Version))
	object.SetName(name)
	p.first = cmp.Or(p.first, cel.Key{GroupKind: kind.GroupKind, Namespace: namespace, Name: name})
	return object, nil
}
