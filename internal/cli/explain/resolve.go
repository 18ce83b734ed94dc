package explain

import (
	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
)

// Resolve names an object as kubectl does.
func Resolve(s *snapshot.Snapshot, kindName, namespace, name string) (cel.Key, error) {
	kind, err := s.Catalog.Resolve(kindName)
	if !kind.Namespaced {
		namespace = ""
	}
	return cel.Key{GroupKind: kind.GroupKind, Namespace: namespace, Name: name}, err
}
