package reports

import (
	"context"
	"errors"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

var errTaken = errors.New("a report named " + Name + " exists, and is not ours: rename or delete it")

// target is where one report is.
type target struct {
	api       API
	namespace string
}

// change is one call. With no content, it is a deletion.
type change struct {
	target
	before  *stored
	content *Content
}

// plan lists the differences between the reports that exist and those that should.
func (w *Writer) plan(preferred API, wanted map[string][]result, existing map[API]map[string]*stored) (changes []change) {
	write := func(at target, before *stored) {
		content := contentOf(at.namespace, wanted[at.namespace])
		if before == nil || before.Labels[managedBy] != Name || !reflect.DeepEqual(before.Content, content) {
			changes = append(changes, change{at, before, &content})
		}
	}
	for namespace := range wanted {
		write(target{preferred, namespace}, existing[preferred][namespace])
	}
	for a, reports := range existing {
		for namespace, before := range reports {
			switch successor := existing[preferred][namespace]; {
			case !before.ours || before.DeletionTimestamp != nil:
			case wanted[namespace] == nil, a != preferred && successor != nil && successor.ours:
				changes = append(changes, change{target: target{a, namespace}, before: before})
			case a != preferred:
				// It is kept true until its successor exists.
				write(target{a, namespace}, before)
			}
		}
	}
	// A terminating namespace takes no new object, and Kubernetes removes its report.
	return slices.DeleteFunc(changes, func(c change) bool { return !w.Active(c.namespace) })
}

func (c change) do(ctx context.Context, client dynamic.Interface) error {
	if c.before != nil && !c.before.ours {
		return errTaken
	}
	if c.content == nil {
		return remove(ctx, client, c.api, c.before)
	}
	next := policyReport{
		TypeMeta:   metav1.TypeMeta{APIVersion: c.api.Resource.GroupVersion().String(), Kind: c.api.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: Name, Namespace: c.namespace}, Content: *c.content,
	}
	if c.before != nil {
		// Others' labels and annotations stay. The UID and the resourceVersion make sure that it is still ours.
		next.ObjectMeta = c.before.ObjectMeta
	}
	next.Labels = labels.Merge(next.Labels, labels.Set{managedBy: Name})
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&next)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	reports, object := client.Resource(c.api.Resource).Namespace(c.namespace), &unstructured.Unstructured{Object: fields}
	if c.before == nil {
		_, err = reports.Create(ctx, object, metav1.CreateOptions{FieldManager: Name})
	} else {
		_, err = reports.Update(ctx, object, metav1.UpdateOptions{FieldManager: Name})
	}
	return err
}
