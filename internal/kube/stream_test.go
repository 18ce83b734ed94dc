package kube_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// script is a client and a sink that write one log.
type script struct {
	log     []string
	watches chan *watch.FakeWatcher
}

func named(name, version string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}}
}

func (s *script) List(_ context.Context, opts metav1.ListOptions) (*corev1.NamespaceList, error) {
	if opts.Continue == "" {
		return &corev1.NamespaceList{ListMeta: metav1.ListMeta{Continue: "more"}, Items: []corev1.Namespace{*named("a", "1")}}, nil
	}
	return &corev1.NamespaceList{ListMeta: metav1.ListMeta{ResourceVersion: "5"}, Items: []corev1.Namespace{*named("b", "2")}}, nil
}

func (s *script) Watch(_ context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	select {
	case w := <-s.watches:
		s.log = append(s.log, "watch from "+opts.ResourceVersion)
		return w, nil
	default:
		return nil, errors.New("connection refused")
	}
}

func (s *script) Begin()                                        { s.log = append(s.log, "begin") }
func (s *script) End(context.Context)                           { s.log = append(s.log, "end") }
func (s *script) Put(_ context.Context, o *corev1.Namespace)    { s.log = append(s.log, o.Name) }
func (s *script) Delete(_ context.Context, o *corev1.Namespace) { s.log = append(s.log, "-"+o.Name) }

func TestStreamResumesAndListsAgainOnlyWhenExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, health := &script{watches: make(chan *watch.FakeWatcher, 1)}, &kube.Health{}
		if !errors.Is(health.Err(), kube.ErrSyncing) {
			t.Error("a stream that has not listed should be unknown")
		}
		go kube.Stream[*corev1.Namespace, *corev1.NamespaceList]{Client: s, Sink: s, Health: health}.Run(t.Context())
		connect := func() *watch.FakeWatcher {
			time.Sleep(time.Minute)
			if fmt.Sprint(health.Err()) != "connection refused" {
				t.Errorf("without a watch, the health is %v", health.Err())
			}
			w := watch.NewFake()
			s.watches <- w
			time.Sleep(time.Minute)
			if health.Err() != nil {
				t.Errorf("with a watch, the health is %v", health.Err())
			}
			return w
		}
		w := connect()
		w.Delete(named("a", "6"))
		w.Action(watch.Bookmark, named("", "9"))
		w.Stop()
		connect().Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		connect()
		synctest.Wait()
		want := []string{"begin", "a", "b", "end", "watch from 5", "-a", "watch from 9", "begin", "a", "b", "end", "watch from 5"}
		if !slices.Equal(s.log, want) {
			t.Errorf("got %q, want %q", s.log, want)
		}
	})
}
