package v1alpha1

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Approval is one update that added to spec.approved.
type Approval struct {
	At   metav1.MicroTime `json:"at"`
	By   string           `json:"by"`
	UIDs []types.UID      `json:"uids"`
}

// Releasable returns the objects that an approval releases.
func (c *Cleanup) Releasable() []DownstreamStatus {
	if (c.IsRepair() && c.Spec.Reason != DownstreamDrifted) || c.Finished() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Status.Downstreams), func(d DownstreamStatus) bool {
		return d.Outcome != OutcomeHeld || d.Reason == ObserveMode || d.UID == ""
	})
}

// HoldsUpdate reports whether a drifted object that is held for this reason waits to be updated. Every other hold is one of a deletion.
func (r Reason) HoldsUpdate() bool { return r == RandomValue || r == OverBudget }

// ApprovesReplacement reports whether someone approved a drifted object while it was held for its replacement.
// An approval of an update, given for the budget or a random value, must not let a volume be deleted.
func (c *Cleanup) ApprovesReplacement(e DownstreamStatus) bool {
	return slices.Contains(c.Spec.Approved, e.UID) && (e.ApprovedAt != nil || (e.Outcome == OutcomeHeld && e.Reason != OverBudget && e.Reason != RandomValue))
}

// AwaitsApproval reports whether it holds an object that nobody has approved yet.
func (c *Cleanup) AwaitsApproval() bool {
	return slices.ContainsFunc(c.Releasable(), func(d DownstreamStatus) bool { return !slices.Contains(c.Spec.Approved, d.UID) })
}

// KindCount is the number of objects of one kind.
//
// +kubebuilder:object:generate=false
type KindCount struct {
	// Kind has its group, unless that is the core one.
	Kind      string `json:"kind"`
	Count     int    `json:"count"`
	Protected bool   `json:"protected"`
}

// KindCounts has the protected kinds first.
//
// +kubebuilder:object:generate=false
type KindCounts []KindCount

// CountKinds counts objects by kind.
func CountKinds(objects []DownstreamStatus) KindCounts {
	counts := KindCounts{}
	for _, o := range objects {
		kind := o.GroupVersionKind().GroupKind().String()
		i := slices.IndexFunc(counts, func(k KindCount) bool { return k.Kind == kind })
		if i < 0 {
			i, counts = len(counts), append(counts, KindCount{Kind: kind})
		}
		counts[i].Count++
		counts[i].Protected = counts[i].Protected || o.Protected || o.Reason == ProtectedKind
	}
	slices.SortFunc(counts, func(a, b KindCount) int {
		return cmp.Or(cmp.Compare(fmt.Sprint(!a.Protected), fmt.Sprint(!b.Protected)), cmp.Compare(a.Kind, b.Kind))
	})
	return counts
}

// String returns "3 PersistentVolumeClaim (protected), 3 ConfigMap".
func (counts KindCounts) String() string {
	parts := make([]string, len(counts))
	for i, k := range counts {
		if parts[i] = fmt.Sprint(k.Count, " ", k.Kind); k.Protected {
			parts[i] += " (protected)"
		}
	}
	return strings.Join(parts, ", ")
}

// Digest is the same for the same objects in any order. `approve --shown` refuses if it is not that of what it would release.
func Digest(objects []DownstreamStatus) string {
	uids := make([]string, len(objects))
	for i, o := range objects {
		uids[i] = string(o.UID)
	}
	slices.Sort(uids)
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(uids, " "))))
}
