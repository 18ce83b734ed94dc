package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
)

// standIn lists the workload at any size, as copies of objects that the API server has stored.
type standIn struct {
	count      int
	namespace  *corev1.Namespace
	downstream metav1.ObjectMeta
	// version is the API server's own, so that the watches can go there.
	version string
}

func (r rig) newStandIn(ctx context.Context, count int) (*standIn, error) {
	triggers, err := r.seedTriggers(ctx, 0, 1)
	if err != nil {
		return nil, err
	}
	downstreams, err := r.Kube.CoreV1().ConfigMaps(triggers[0].Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return &standIn{count, triggers[0], downstreams.Items[0].ObjectMeta, downstreams.ResourceVersion}, nil
}

func fakeUID(kind, i int) types.UID {
	return types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", kind, i))
}

func (s *standIn) trigger(i int) corev1.Namespace {
	t := *s.namespace
	t.Name, t.UID, t.ResourceVersion, t.Labels = triggerName(i), fakeUID(0, i), strconv.Itoa(10_000_000+i), maps.Clone(t.Labels)
	t.Labels[corev1.LabelMetadataName] = t.Name
	return t
}

func (s *standIn) generated(i int) metav1.PartialObjectMetadata {
	trigger, m := s.trigger(i/perTrigger), s.downstream
	m.Namespace, m.Name, m.UID, m.ResourceVersion = trigger.Name, policyName(i%perTrigger), fakeUID(1, i), strconv.Itoa(20_000_000+i)
	m.Labels = downstreamLabels(m.Name, &trigger)
	return metav1.PartialObjectMetadata{ObjectMeta: m}
}

// answer is a proxy.Hook.
func (s *standIn) answer(call proxy.Request) proxy.Fault {
	if call.Namespace != "" || (!call.Is("list", "namespaces") && !call.Is("list", "configmaps")) {
		return nil
	}
	return func(w http.ResponseWriter, r *http.Request) {
		var list runtime.Object
		if call.Resource == "namespaces" {
			items, meta := pageOf(r, s.count, s.version, s.trigger)
			list = &corev1.NamespaceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NamespaceList"}, ListMeta: meta, Items: items}
		} else if !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
			items, meta := pageOf(r, s.count*perTrigger, s.version, func(i int) corev1.ConfigMap { return corev1.ConfigMap{ObjectMeta: s.generated(i).ObjectMeta} })
			list = &corev1.ConfigMapList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}, ListMeta: meta, Items: items}
		} else {
			items, meta := pageOf(r, s.count*perTrigger, s.version, s.generated)
			list = &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}, ListMeta: meta, Items: items}
		}
		// Writing fails only when the client has hung up.
		if strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
			w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
			_ = protobuf.NewSerializer(nil, nil).Encode(list, w)
		} else {
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			_ = json.NewEncoder(w).Encode(list)
		}
	}
}

func pageOf[T any](r *http.Request, count int, version string, item func(int) T) ([]T, metav1.ListMeta) {
	// Each is 0 if it is left out.
	from, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	to, meta := count, metav1.ListMeta{ResourceVersion: version}
	if limit > 0 && from+limit < count {
		to, meta.Continue = from+limit, strconv.Itoa(from+limit)
	}
	items := make([]T, to-from)
	for i := range items {
		items[i] = item(from + i)
	}
	return items, meta
}
