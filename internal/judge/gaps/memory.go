package gaps

import (
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// legacyFor is how long it is remembered that a ClusterPolicy exists, unless a watch says otherwise.
const legacyFor = 15 * time.Second

// Memory holds what searches have read, so that the next need not. Its zero value is empty.
type Memory struct {
	// objects has nil for one that does not exist. It, sources and labels hold only what the last search asked about.
	objects map[cel.Key]*downstream.Object
	sources map[*index.Entry]cloning
	labels  map[revision]map[string]string
	legacy  map[api.PolicyRef]legacyPolicy
	denied  map[authorizationv1.ResourceAttributes]answer
	listed  *listing
	lacking map[cel.Key]answer
	blocked map[request]blockage
}

// revision is one state of a trigger.
type revision struct {
	uid             types.UID
	resourceVersion string
}

// Expire forgets all that may have changed without a watch telling us.
func (m *Memory) Expire() {
	for r, b := range m.blocked {
		if m.blocked[r] = (blockage{stands: b.stands, failure: b.failure}); !b.seen {
			delete(m.blocked, r)
		}
	}
	*m = Memory{labels: m.labels, blocked: m.blocked}
}

// cloning is what a trigger would want if the objects that it reads existed, and the first that does not.
type cloning struct {
	keys   []cel.Key
	source cel.Key
}

// next readies the Memory for a search, and returns what it held.
func (m *Memory) next() (before Memory) {
	before = *m
	m.objects, m.sources = map[cel.Key]*downstream.Object{}, map[*index.Entry]cloning{}
	m.labels = map[revision]map[string]string{}
	if m.legacy == nil {
		m.legacy, m.denied = map[api.PolicyRef]legacyPolicy{}, map[authorizationv1.ResourceAttributes]answer{}
		m.lacking = map[cel.Key]answer{}
	}
	if m.blocked == nil {
		m.blocked = map[request]blockage{}
	}
	return before
}
