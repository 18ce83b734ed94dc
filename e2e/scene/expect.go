package scene

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const (
	pause = 150 * time.Millisecond
	// quiet is longer than two sweeps of a test's server, and than Kyverno takes to put anything back.
	quiet = 5 * time.Second
)

// Eventually waits until complaint returns "".
func (s *Scene) Eventually(complaint func() string) {
	s.Helper()
	for deadline := time.Now().Add(s.Patience); ; {
		began := time.Now()
		if last := complaint(); last == "" {
			return
		} else if time.Now().After(deadline) {
			s.Fatal(last)
		}
		time.Sleep(cluster.PauseAfter(began, pause))
	}
}

// Generated waits for an object, and returns it with its UID. It also gives
// Kyverno the time to remember it, which it does after creating it.
func (s *Scene) Generated(ref Ref) Ref {
	s.Helper()
	s.Eventually(func() string {
		if s.Get(ref) == nil {
			return fmt.Sprintf("%s was not generated", ref)
		}
		return ""
	})
	s.Must(s.Drain(s.Context()))
	if o := s.Get(ref); o != nil {
		ref.UID = o.GetUID()
	}
	return ref
}

// Gated waits until the API server asks the gate before Kyverno deletes a wanted object.
func (s *Scene) Gated(wanted Ref) {
	s.Helper()
	kyverno, err := s.As(cluster.BackgroundUser)
	s.Must(err)
	s.Eventually(func() string {
		if err := kyverno.Delete(s.Context(), s.Get(wanted), client.DryRunAll); !strings.Contains(fmt.Sprint(err), "gpol-reaper refuses") {
			return fmt.Sprintf("the gate does not refuse to let Kyverno delete %s: %v", wanted, err)
		}
		return ""
	})
}

// End is how a scenario should end.
type End struct {
	// Gone are deleted and not back seconds later.
	Gone []Ref
	// Untouched have the same UID throughout.
	Untouched []Ref
	// There exist, perhaps after a repair.
	There []Ref
	// Also, if set, says what else is wrong, or returns "".
	Also func() string
}

// Expect waits until the end holds, and has held for some seconds.
func (s *Scene) Expect(end End) {
	s.Helper()
	// A UID does not come back, so one look at the end is as good as many. It is also taken if the end never holds.
	defer func() {
		s.Helper()
		for _, ref := range end.Untouched {
			if o := s.Get(ref); o == nil || o.GetUID() != ref.UID || o.GetDeletionTimestamp() != nil {
				s.Fatalf("loss: %s was deleted", ref)
			}
		}
	}()
	var since time.Time
	s.Eventually(func() string {
		complaint := ""
		if end.Also != nil {
			complaint = end.Also()
		}
		for _, ref := range end.Gone {
			if s.Get(ref) != nil {
				complaint = fmt.Sprintf("orphan: %s is still there", ref)
			}
		}
		for _, ref := range end.There {
			if s.Get(ref) == nil {
				complaint = fmt.Sprintf("loss: %s is missing", ref)
			}
		}
		if complaint != "" || since.IsZero() {
			since = time.Now()
		}
		if complaint == "" && time.Since(since) < quiet {
			return "the end did not last"
		}
		return complaint
	})
}

// Cleanups returns the records of the scene's policy, repairs left out.
func (s *Scene) Cleanups() []api.Cleanup {
	s.Helper()
	return slices.DeleteFunc(s.Records(), func(c api.Cleanup) bool { return c.IsRepair() })
}

// Records returns every record of the scene's policy.
func (s *Scene) Records() []api.Cleanup {
	s.Helper()
	var list api.CleanupList
	s.Must(s.Client.List(s.Context(), &list, client.InNamespace(cluster.Namespace), client.MatchingFields{"spec.policy.name": s.ID}))
	return list.Items
}

// Record waits for a record about a trigger to reach a phase, with the reason if one is given.
func (s *Scene) Record(trigger Ref, phase api.Phase, reason api.Reason) api.Cleanup {
	s.Helper()
	var found api.Cleanup
	s.Eventually(func() string {
		complaint := fmt.Sprintf("no Cleanup for %s is %s %s", trigger, phase, reason)
		for _, c := range s.Records() {
			if c.Spec.Trigger.String() == trigger.String() && c.Status.Phase == phase && (reason == "" || c.Status.Reason == reason) {
				found = c
				return ""
			}
		}
		return complaint
	})
	return found
}
