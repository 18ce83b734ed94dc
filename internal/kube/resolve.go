package kube

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
)

// Resolve finds a kind as kubectl does: by a plural or a short name too, with or without a group.
func (c *Catalog) Resolve(name string) (Kind, error) {
	discovered := memory.NewMemCacheClient(c.client)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovered), discovered, nil)
	versioned, plain := schema.ParseResourceArg(strings.ToLower(name))
	gvk, err := mapper.KindFor(plain.WithVersion(""))
	if err != nil && versioned != nil {
		gvk, err = mapper.KindFor(*versioned)
	}
	switch kind, served := c.ByKind(gvk.GroupKind()); {
	case err != nil && !meta.IsNoMatchError(err):
		return Kind{}, err
	case !served:
		return Kind{}, fmt.Errorf("the cluster has no kind %q: see `kubectl api-resources`", name)
	default:
		return kind, nil
	}
}
