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

// backUp writes the planned objects to a new file that only its owner can read, since it may hold
// Secrets. It returns the resourceVersion of each.
func backUp(ctx context.Context, s *snapshot.Snapshot, path string, items []*Item) (map[types.UID]string, error) {
	var text []byte
	versions := map[types.UID]string{}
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
		// Kyverno's label protection would refuse its labels, and the API server the rest.
		object.SetLabels(downstream.WithoutKyverno(object.GetLabels()))
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		delete(object.Object, "status")
		document, err := yaml.Marshal(object.Object)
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
