package explain

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
)

// Resolve names an object as kubectl does: its kind may be a plural or a short name, with or without a group.
func Resolve(s *snapshot.Snapshot, kindName, namespace, name string) (cel.Key, error) {
	discovered := memory.NewMemCacheClient(s.Kube.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovered), discovered, nil)
	versioned, plain := schema.ParseResourceArg(strings.ToLower(kindName))
	gvk, err := mapper.KindFor(plain.WithVersion(""))
	if err != nil && versioned != nil {
		gvk, err = mapper.KindFor(*versioned)
	}
	kind, served := s.Catalog.ByKind(gvk.GroupKind())
	switch {
	case err != nil && !meta.IsNoMatchError(err):
		return cel.Key{}, err
	case !served:
		return cel.Key{}, fmt.Errorf("the cluster has no kind %q: see `kubectl api-resources`", kindName)
	case !kind.Namespaced:
		namespace = ""
	}
	return cel.Key{GroupKind: kind.GroupKind, Namespace: namespace, Name: name}, nil
}
