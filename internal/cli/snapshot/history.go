package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/gaps"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

func (s *Snapshot) installed() bool {
	_, served := s.Catalog.ByKind(api.GroupVersion.WithKind("Cleanup").GroupKind())
	return served
}

// Cleanups returns nil if they are not installed.
func (s *Snapshot) Cleanups() *records.Client {
	if !s.installed() {
		return nil
	}
	return s.cleanups
}

func (s *Snapshot) readHistory(ctx context.Context) {
	read := func(namespace string, options metav1.ListOptions) error {
		client, err := records.NewClient(s.config, namespace)
		if err == nil && s.installed() {
			_, err = kube.Each(ctx, client, options, func(c *api.Cleanup) error {
				s.History, s.byName[c.Name] = append(s.History, c), c
				return nil
			})
		}
		return err
	}
	// An empty list may only mean that gpol-reaper lives in another namespace.
	if s.HistoryErr = read(s.options.Namespace, metav1.ListOptions{}); s.HistoryErr == nil && len(s.History) == 0 {
		if err := read(metav1.NamespaceAll, records.KeepsOnly); s.Index.Namespace(s.options.Namespace) == nil {
			s.HistoryErr = err
		}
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

// BeforeDeleting fails if it is not known which objects someone asked to keep.
func (s *Snapshot) BeforeDeleting() error {
	if s.HistoryErr != nil {
		return fmt.Errorf("the Cleanups in --reaper-namespace %s say which objects must be kept, and could not be read: %w", s.options.Namespace, s.HistoryErr)
	}
	return nil
}

// standing reads the records as they were listed. For a command that deletes, it also reads a request to keep the object live.
func (s *Snapshot) standing(ctx context.Context, f *decide.Facts) (err error) {
	keep := s.byName[records.KeepName(f.Object.Key)]
	if s.options.Deletes && s.installed() {
		var live *api.Cleanup
		if live, err = s.cleanups.Get(ctx, records.KeepName(f.Object.Key), metav1.GetOptions{}); err == nil {
			keep = live
		}
	}
	records.AddStanding(f, keep, s.byName[records.OwedName(f.Object.Subject, f.Object.Key)])
	return utilerrors.FilterOut(err, apierrors.IsNotFound)
}

// failures has what the server recorded of Kyverno's failed requests, which are gone by now.
func failures(history []*api.Cleanup) func(policy string, trigger types.UID) (string, bool) {
	messages := map[[2]string]string{}
	for _, c := range history {
		if c.IsRepair() && c.Status.Phase == api.Failed && len(c.Status.UpdateRequests) > 0 {
			messages[[2]string{c.Spec.Policy.Name, string(c.Spec.Trigger.UID)}] = c.Status.Message + " (last tried " + c.Status.UpdateRequests[len(c.Status.UpdateRequests)-1].CreatedAt.UTC().Format(time.RFC3339) + ")"
		}
	}
	return func(policy string, trigger types.UID) (string, bool) {
		message, failed := messages[[2]string{policy, string(trigger)}]
		return message, failed
	}
}

// Finder looks for gaps without the server's history.
func (s *Snapshot) Finder() *gaps.Finder { return s.Gaps(s.Judge, failures(nil)) }
