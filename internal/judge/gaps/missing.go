package gaps

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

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

// missing reports an object that does not exist, with the cause where one can be found.
func (s *search) missing(w want, key cel.Key) {
	if !s.generatesOnCreate(w) {
		return
	}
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
	switch failure, failed := s.Failure(w.Policy.Name, w.Trigger().UID); {
	case w.source.Name != "":
		action, reason, message = report.None, api.SourceMissing, w.source.String()+" does not exist, so nothing is generated for this trigger"
	case key.Namespace != "" && s.Index.Namespace(key.Namespace) == nil:
		action, reason, message = report.None, api.NamespaceMissing, "its namespace does not exist"
	case s.kyvernoMayNotCreate(key):
		action, reason, message = report.None, api.KyvernoNotPermitted, fmt.Sprintf("%s may not create a %s", s.Kyverno().BackgroundUser, key.GroupKind)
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
	s.gaps.Missing = append(s.gaps.Missing, f)
}

func (s *search) particulars(w want, key cel.Key) report.Particulars {
	kind, _ := s.Catalog.ByKind(key.GroupKind)
	return report.Particulars{
		Resource: kind.GroupResource(),
		NoUpdate: !w.policy.Admission || !w.policy.GeneratesOn(admissionregistrationv1.Update, w.expected.Resource),
	}
}

// kyvernoMayNotCreate is false if we may not ask.
func (s *search) kyvernoMayNotCreate(key cel.Key) bool {
	kind, _ := s.Catalog.ByKind(key.GroupKind)
	for _, namespace := range slices.Compact([]string{"", key.Namespace}) {
		question := authorizationv1.ResourceAttributes{Verb: "create", Group: kind.Group, Resource: kind.Resource, Namespace: namespace}
		denied, asked := s.denied[question]
		if !asked {
			ctx, cancel := context.WithTimeout(s.ctx, kube.Timeout)
			user := s.Kyverno().BackgroundUser
			home, _, _ := serviceaccount.SplitUsername(user)
			review, err := s.Access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: user, Groups: append(serviceaccount.MakeGroupNames(home), "system:authenticated"), ResourceAttributes: &question,
			}}, metav1.CreateOptions{})
			cancel()
			denied = err == nil && !review.Status.Allowed
			s.denied[question] = denied
		}
		if !denied {
			return false
		}
	}
	return true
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
