package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// backup has the resourceVersion of each object in the file. It is nil if there is no file.
type backup map[types.UID]string

const errOutdated = refusal("it changed after it was written to the backup")

func (b backup) outdated(o *downstream.Object) bool { return b != nil && b[o.UID] != o.ResourceVersion }

// backUp writes the planned objects to a new file that only its owner can read, since it may hold Secrets. The path may be empty.
func backUp(ctx context.Context, s *snapshot.Snapshot, path string, items []*Item) (backup, error) {
	if path == "" {
		return nil, nil
	}
	var text []byte
	versions := backup{}
	for _, item := range items {
		if item.Outcome != planned {
			continue
		}
		kind, _ := s.Catalog.ByKind(item.Object.GroupVersionKind().GroupKind())
		object, err := s.Reader.Get(ctx, kind.Preferred(), item.Object.Namespace, item.Object.Name)
		if err != nil {
			return nil, err
		} else if object == nil {
			continue
		}
		versions[object.GetUID()] = object.GetResourceVersion()
		document, err := yaml.Marshal(portable(object))
		if err != nil {
			return nil, err
		}
		text = append(append(text, "---\n"...), document...)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--backup takes a file that does not exist yet: %w", err)
	}
	_, err = file.Write(text)
	return versions, errors.Join(err, file.Sync(), file.Close())
}

// portable strips an object of what Kyverno's label protection, or the API server, would refuse in a new one.
func portable(object *unstructured.Unstructured) map[string]any {
	downstream.Unmark(object)
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	delete(object.Object, "status")
	return object.Object
}
