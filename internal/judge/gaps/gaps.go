// Package gaps finds what is wanted and missing, what is wanted and not its policy's, and what
// ClusterPolicies have left over. On a cluster that has none of these it makes no call.
package gaps

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Finder compares the indexes, which must have settled. It changes nothing.
type Finder struct {
	Judge    *judge.Judge
	Index    *index.Index
	Reader   *kube.Reader
	Catalog  *kube.Catalog
	Policies *policies.Store
	Kyverno  func() kyverno.Settings
	// Access asks what Kyverno's background controller may do.
	Access authorizationclient.SubjectAccessReviewInterface
	// Failure returns Kyverno's message if its last request for a trigger failed.
	Failure func(policy string, trigger types.UID) (string, bool)
}

// Search narrows a search. Any field may be left out.
type Search struct {
	// Only is the one policy to look at.
	Only *cel.Policy
	// Memory spares the reads that earlier searches made.
	*Memory
	// Due reports whether an object that the inventory lacks has had its time to appear.
	Due func(*cel.Policy, cel.Key) bool
	// Mended gets each object that may be generated, when the cause that kept it missing has gone.
	Mended func(report.Finding)
}

// search is one comparison. It makes each read at most once.
type search struct {
	*Finder
	ctx     context.Context
	gaps    report.Gaps
	unseen  map[string]report.Unseen
	lookups cel.Cluster
	Search
	before Memory
	absent []absence
	// rechecks counts the calls that asked whether a cause still stands.
	rechecks int
}

// want is an object that a policy's name is not on.
type want struct {
	index.Unmet
	policy   policies.Policy
	expected *decide.Generation
	// source is what a clone lacks.
	source cel.Key
}

func (f *Finder) newSearch(ctx context.Context, options Search) *search {
	options.Memory = cmp.Or(options.Memory, &Memory{})
	return &search{Finder: f, ctx: ctx, gaps: report.NoGaps(), unseen: map[string]report.Unseen{}, lookups: f.Reader.Lookups(f.Catalog), Search: options, before: options.next()}
}

// Find returns the gaps, and the resources that it could not read.
func (f *Finder) Find(ctx context.Context, options Search) (report.Gaps, []report.Unseen) {
	s, only := f.newSearch(ctx, options), options.Only
	unlabelled := map[schema.GroupKind]map[cel.Key]want{}
	for key, w := range s.wants(only) {
		remembered, read := s.before.objects[key]
		switch o := f.Index.Labelled(key); {
		case o != nil:
			s.labelled(w, o)
		case s.Due != nil && !s.Due(w.Policy, key):
		case read:
			s.found(w, key, remembered)
		case unlabelled[key.GroupKind] == nil:
			unlabelled[key.GroupKind] = map[cel.Key]want{key: w}
		default:
			unlabelled[key.GroupKind][key] = w
		}
	}
	for kind, wants := range unlabelled {
		s.lookFor(kind, wants)
	}
	s.reportMissing()
	if only == nil {
		s.leftovers()
	}
	for _, findings := range [][]report.Finding{s.gaps.Missing, s.gaps.Unadopted, s.gaps.Leftovers, s.gaps.Unevaluated} {
		report.Sort(findings)
	}
	return s.gaps, slices.SortedFunc(maps.Values(s.unseen), func(a, b report.Unseen) int { return cmp.Compare(a.Resource, b.Resource) })
}

// wants gives each object to one of its triggers, always the same. An object of a kind that we may not list is unknown.
func (s *search) wants(only *cel.Policy) map[cel.Key]want {
	wants, set := map[cel.Key]want{}, s.Policies.Set()
	rank := func(w want) string {
		return strconv.FormatBool(!w.policy.Backfills()) + w.policy.Key() + string(w.Trigger().UID)
	}
	for _, u := range s.Index.Unmet() {
		trigger := u.Trigger()
		p, exists := set.Get(u.Policy.Namespace, u.Policy.Name)
		if !exists || p.Policy != u.Policy || (only != nil && only != u.Policy) || s.terminating(trigger.Namespace) {
			continue
		}
		w := want{Unmet: u, policy: p, expected: s.expected(p, u)}
		if exclusion, _ := decide.Excluded(w.expected); exclusion >= decide.WriteExcluded {
			// Nothing is missing for it. What another policy left it can still be adopted, unless Kyverno would never render that.
			w.Keys = slices.DeleteFunc(w.Keys, func(key cel.Key) bool { return s.Index.Labelled(key) == nil })
			if len(w.Keys) == 0 || exclusion == decide.TriggerExcluded {
				continue
			}
		}
		if len(w.Keys) == 0 {
			known, read := s.before.sources[u.Entry]
			if !read {
				known.keys, known.source = s.withoutSources(w)
				s.lacking[known.source] = answer{true, s.Judge.Clock.Now()}
			}
			if s.sources[u.Entry], w.Keys, w.source = known, known.keys, known.source; w.source.Name == "" {
				s.unevaluated(w)
			} else if read && s.sourceAppeared(w) {
				s.Index.Reevaluate(u.Entry)
			}
		}
		for _, key := range w.Keys {
			if other, taken := wants[key]; s.Index.Inventories(key.GroupKind) && !s.terminating(key.Namespace) && (!taken || rank(w) < rank(other)) {
				wants[key] = w
			}
		}
	}
	return wants
}

// expected reads the trigger's labels only if Kyverno has an objectSelector, and then once for each revision of the trigger.
// If that read fails, the trigger counts as not excluded: it is reported, and whoever asks Kyverno reads it again.
func (s *search) expected(p policies.Policy, u index.Unmet) *decide.Generation {
	g := s.Judge.Expected(p, u.Trigger(), u.Verdict, u.Wanted)
	g.Metadata.CreationTimestamp = metav1.Unix(u.Created, 0)
	if exclusion, _ := decide.Excluded(g); exclusion == decide.TriggerExcluded || g.Kyverno.WebhookObjectSelector.Size() == 0 {
		return g
	}
	var at revision
	at.uid, at.resourceVersion = s.Index.Revision(u.Subject().Trigger)
	labels, read := s.labels[at]
	if !read {
		labels, read = s.before.labels[at]
	}
	if !read {
		m, err := s.Reader.GetMetadata(s.ctx, g.Resource.WithVersion(g.Trigger.GroupVersionKind().Version), g.Trigger.Namespace, g.Trigger.Name)
		if m == nil || err != nil {
			return g
		}
		labels = m.Labels
	}
	s.labels[at], g.Metadata.UID, g.Metadata.Labels = labels, at.uid, labels
	return g
}

func (s *search) terminating(name string) bool {
	namespace := s.Index.Namespace(name)
	return namespace != nil && namespace.DeletionTimestamp != nil
}

const (
	// fewReads is the number of objects of one kind above which a list is cheaper.
	fewReads = 20
	// pageSize can be long, since a page has only metadata, and little of it is kept.
	pageSize = 1000
)

// lookFor tells the objects that do not exist from those that the inventory does not show.
func (s *search) lookFor(gk schema.GroupKind, wants map[cel.Key]want) {
	kind, _ := s.Catalog.ByKind(gk)
	found := map[cel.Key]*downstream.Object{}
	var err error
	if len(wants) > fewReads {
		_, err = kube.Each(s.ctx, s.Reader.Metadata.Resource(kind.Preferred()), metav1.ListOptions{Limit: pageSize}, func(m *metav1.PartialObjectMetadata) error {
			if key := (cel.Key{GroupKind: gk, Namespace: m.Namespace, Name: m.Name}); wants[key].Entry != nil {
				found[key] = s.Index.Parse(kind.WithVersion(kind.Versions[0]), m)
			}
			return nil
		})
	} else {
		for key := range wants {
			if found[key], err = s.Judge.Read(s.ctx, key); err != nil {
				break
			}
		}
	}
	if err != nil {
		s.unseen[kind.GroupResource().String()] = report.Unseen{Resource: kind.GroupResource().String(), Needed: true, Error: err.Error()}
		return
	}
	for key, w := range wants {
		s.found(w, key, found[key])
	}
}

func (s *search) found(w want, key cel.Key, o *downstream.Object) {
	if s.objects[key] = o; o != nil {
		s.labelled(w, o)
	} else if s.generatesOnCreate(w) {
		s.absent = append(s.absent, s.absence(w, key))
	}
}

func (w want) finding(object api.ObjectRef, action string, reason api.Reason, message string) report.Finding {
	return report.Finding{Policy: policies.Ref(w.Policy), Trigger: w.Trigger(), Downstream: object, Action: action, Reason: reason, Message: message}
}
