package cel

import (
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ownNamespace stands for the policy's namespace. It is no valid name.
const ownNamespace = "@own"

// lookups backs Kyverno's resource library for one evaluation.
type lookups struct{ e *evaluation }

func (l lookups) failed(err error) error {
	return l.e.doubt(LookupFailed, "needs a lookup that failed"+l.e.quote(err))
}

// target resolves and confines what a lookup asks for.
func (l lookups) target(apiVersion, resource, namespace string) (schema.GroupVersionResource, string, error) {
	var none schema.GroupVersionResource
	if own := l.e.policy.Namespace; own != "" {
		if namespace != own && namespace != ownNamespace {
			return none, "", l.e.doubt(LookupFailed, "looks outside the policy's namespace")
		}
		namespace = own
	}
	if l.e.cluster == nil {
		return none, "", l.e.doubt(LookupFailed, "needs a lookup")
	}
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil {
		return none, "", l.failed(err)
	}
	return version.WithResource(resource), namespace, nil
}

func (l lookups) GetResource(apiVersion, path, namespace, name string) (*unstructured.Unstructured, error) {
	resource, subresource, _ := strings.Cut(path, "/")
	var subresources []string
	switch subresource {
	case "":
	case "status", "scale":
		subresources = []string{subresource}
	default:
		// Others, such as proxy, reach beyond the API server.
		return nil, l.e.doubt(Unrepeatable, "reads a subresource other than status or scale")
	}
	gvr, namespace, err := l.target(apiVersion, resource, namespace)
	if err != nil {
		return nil, err
	}
	object, err := l.e.cluster.Get(l.e.ctx, gvr, namespace, name, subresources...)
	switch {
	case err != nil:
		return nil, l.failed(err)
	case object == nil:
		return nil, apierrors.NewNotFound(gvr.GroupResource(), name)
	}
	l.e.readSecret = l.e.readSecret || gvr.GroupResource() == secrets
	return object, nil
}

func (l lookups) ListResources(apiVersion, resource, namespace string, labels map[string]string) (*unstructured.UnstructuredList, error) {
	gvr, namespace, err := l.target(apiVersion, resource, namespace)
	if err != nil {
		return nil, err
	}
	list, err := l.e.cluster.List(l.e.ctx, gvr, namespace, labels)
	if err != nil {
		return nil, l.failed(err)
	}
	l.e.readSecret = l.e.readSecret || gvr.GroupResource() == secrets
	return list, nil
}

func (l lookups) PostResource(_, _, _ string, _ map[string]any) (*unstructured.Unstructured, error) {
	return nil, l.e.doubt(Unrepeatable, "depends on resource.Post, which cannot be repeated")
}

func (l lookups) ToGVR(apiVersion, kind string) (*schema.GroupVersionResource, error) {
	gvr, _, err := l.target(apiVersion, "", ownNamespace)
	if err != nil {
		return nil, err
	}
	resource, err := l.e.cluster.Resource(schema.GroupKind{Group: gvr.Group, Kind: kind})
	if err != nil {
		return nil, l.failed(err)
	}
	gvr.Resource = resource.Name
	return &gvr, nil
}
