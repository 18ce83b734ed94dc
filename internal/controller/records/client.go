package records

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// Client reads and writes the Cleanups of one namespace, or of all.
type Client = gentype.ClientWithList[*api.Cleanup, *api.CleanupList]

// NewClient returns a Client.
func NewClient(config *rest.Config, namespace string) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := api.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &api.GroupVersion
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return gentype.NewClientWithList("cleanups", client, runtime.NewParameterCodec(scheme), namespace,
		func() *api.Cleanup { return &api.Cleanup{} }, func() *api.CleanupList { return &api.CleanupList{} }), nil
}
