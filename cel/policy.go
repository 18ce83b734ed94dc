package cel

import (
	"context"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Policy is one compiled revision of a policy. It is safe for concurrent use.
// Its exported fields are for reading.
type Policy struct {
	// Namespace is empty for a GeneratingPolicy.
	Namespace, Name string
	UID             types.UID
	Generation      int64
	Synchronized    bool
	// Admission is false if Kyverno has no webhook for the policy, and so sees no change of a trigger.
	Admission bool
	// Err names the fields that do not compile. If it is set, every answer is unknown.
	Err error

	include, exclude  []admissionregistrationv1.NamedRuleWithOperations
	objectSelector    *selector
	namespaceSelector *selector
	// conditions without lookups come first: a false one saves the calls.
	conditions []*program
	exceptions []exception
	variables  map[string]*program
	// These are skeletons: they leave out the data that cannot be repeated.
	generate, generateInBackground []generation

	objectReads, namespaceReads reads
	matchReads                  reads
	lookups                     []Lookup
	outputs                     []Output
	names                       patterns
	targets                     []target
	leavesNamespace             bool
	unrepeatable, unknownFields []string
	loops                       bool
	generateBreaker             breaker
}

// Trigger is an object to judge.
type Trigger struct {
	Object   *unstructured.Unstructured
	Resource schema.GroupVersionResource
	// Namespace holds the object. It is ignored for a Namespace or another
	// cluster-scoped object. If it is nil, what depends on it is unknown.
	Namespace *corev1.Namespace
	// Background judges it as Kyverno does for an UpdateRequest with an empty
	// context: as a CREATE with an empty userInfo, of which every part is known.
	Background bool
	// Unverified is for an object that anyone could have made up, as in an admission review.
	// What it costs has no effect on the evaluation of any other.
	Unverified bool
}

// Cluster answers the questions that a policy asks. Callers must not modify what it returns.
type Cluster interface {
	// Get returns nil and no error only if the resource is served and the object does not exist.
	Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, subresources ...string) (*unstructured.Unstructured, error)
	List(ctx context.Context, resource schema.GroupVersionResource, namespace string, labels map[string]string) (*unstructured.UnstructuredList, error)
	// Resource describes a kind, in any version.
	Resource(kind schema.GroupKind) (metav1.APIResource, error)
}

// Key returns "name" or "namespace/name", as an UpdateRequest spells it.
func (p *Policy) Key() string {
	if p.Namespace == "" {
		return p.Name
	}
	return p.Namespace + "/" + p.Name
}

// Rules returns the resource rules, with their wildcards and subresources.
func (p *Policy) Rules() []admissionregistrationv1.NamedRuleWithOperations {
	return slices.Clone(p.include)
}

// Lookup is a read of the cluster that a policy can make.
type Lookup struct {
	// Resource is empty if it is computed.
	Resource schema.GroupResource
	// Verb is "get" or "list".
	Verb string
}

// Lookups returns the reads of the cluster in the policy's text.
func (p *Policy) Lookups() []Lookup { return slices.Clone(p.lookups) }

// Output describes objects that a policy can generate, as far as its text shows.
// A literal has a Kind, a clone has a Resource, and one with neither could be anything.
type Output struct {
	Group, Kind, Resource string
	// Name is empty if it is computed.
	Name string
}

// Outputs returns what the policy can generate.
func (p *Policy) Outputs() []Output { return slices.Clone(p.outputs) }

// Unrepeatable returns the inputs in the policy's text that cannot be repeated, such as request.userInfo.
func (p *Policy) Unrepeatable() []string { return slices.Clone(p.unrepeatable) }
