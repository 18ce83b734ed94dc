package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/gaps"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

func (s *Snapshot) readHistory(ctx context.Context) {
	byName := map[string]*api.Cleanup{}
	client, err := records.NewClient(s.config, s.options.Namespace)
	if _, served := s.Catalog.ByKind(api.GroupVersion.WithKind("Cleanup").GroupKind()); err == nil && served {
		_, err = kube.Each(ctx, client, metav1.ListOptions{}, func(c *api.Cleanup) error {
			s.History, byName[c.Name] = append(s.History, c), c
			return nil
		})
	}
	s.HistoryErr = err
	s.Judge.Kept = func(key cel.Key) (annotation.Cleanup, error) {
		return records.Keeps(byName[records.KeepName(key)]), nil
	}
}

// Caveat says what the Cleanups add to a prediction, or returns "".
func (s *Snapshot) Caveat() string {
	switch {
	case s.HistoryErr != nil:
		return fmt.Sprintf("The Cleanups in namespace %s could not be read, so approvals, kept objects and spent budgets are not taken into account.", s.options.Namespace)
	case slices.ContainsFunc(s.History, func(c *api.Cleanup) bool { return c.Stalled(time.Now()) }):
		return fmt.Sprintf("Some Cleanups have not moved for minutes, so no replica may be leading: see `kubectl get lease,cleanups -n %s`.", s.options.Namespace)
	}
	return ""
}

// MayDelete fails if it is not known which objects someone asked to keep.
func (s *Snapshot) MayDelete() error {
	if s.HistoryErr != nil {
		return fmt.Errorf("the Cleanups in namespace %s say which objects must be kept, and could not be read: %w", s.options.Namespace, s.HistoryErr)
	}
	return nil
}

// failures has what the server recorded of Kyverno's failed requests, which are gone by now.
func failures(history []*api.Cleanup) func(policy string, trigger types.UID) (string, bool) {
	messages := map[[2]string]string{}
	for _, c := range history {
		if c.IsRepair() && c.Status.Phase == api.Failed && len(c.Status.UpdateRequests) > 0 {
			messages[[2]string{c.Spec.Policy.Name, string(c.Spec.Trigger.UID)}] = c.Status.Message
		}
	}
	return func(policy string, trigger types.UID) (string, bool) {
		message, failed := messages[[2]string{policy, string(trigger)}]
		return message, failed
	}
}

// Finder looks for gaps without the server's history.
func (s *Snapshot) Finder() *gaps.Finder { return s.Gaps(failures(nil)) }
