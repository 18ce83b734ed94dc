package server

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
)

// followRequests runs on every replica, so that a request which a dying leader left unmarked goes in time.
func (s *server) followRequests(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	if !s.Observe {
		running.Go(func() {
			s.unmarked.Run(ctx, work.Job[string]{Workers: 4, Log: s.log, Handle: func(ctx context.Context, name string) (time.Duration, error) {
				ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
				defer cancel()
				return 0, s.requests.PurgeUnmarked(ctx, name)
			}})
		})
	}
	s.theirs.Run(ctx, s.Reader.Dynamic.Resource(kyverno.UpdateRequests).Namespace(s.KyvernoNamespace), s.log)
}

// checkDefinition finds out whether Cleanups can hold the gate's refusals. The CRD of an
// earlier release drops them, and a refused deletion that nobody remembers could strand an orphan.
func (s *server) checkDefinition(ctx context.Context) {
	if s.recordsGate.Load() {
		return
	}
	crd, err := s.Reader.Get(ctx, kube.Definitions, "", "cleanups."+api.GroupVersion.Group)
	if crd == nil {
		s.warn(ctx, "the CRD of Cleanups could not be read, so the gate refuses no DELETE", err)
		return
	}
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	if slices.ContainsFunc(versions, func(version any) bool {
		fields, _ := version.(map[string]any)
		_, found, _ := unstructured.NestedFieldNoCopy(fields, "schema", "openAPIV3Schema", "properties", "spec", "properties", "gate")
		return found
	}) {
		if !strings.Contains(fmt.Sprint(versions), "lostHold") {
			s.log.Warn("the CRD of Cleanups is an earlier release's, so a hold that is lost raises no alarm: upgrade the chart, or apply `gpol-reaper crds`")
		}
		s.recordsGate.Store(true)
		s.reregister.Raise()
	} else if s.Gate == "all" {
		s.log.Warn("the CRD of Cleanups is an earlier release's, so the gate refuses no DELETE: upgrade the chart, or apply `gpol-reaper crds`")
	}
}
