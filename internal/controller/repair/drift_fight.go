package repair

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const (
	// fightRequests requests for one rendering of an object are a fight. A repair takes two if Kyverno undoes the first.
	fightRequests = 6
	// fightPause is how long a fight is left alone. Kyverno's own pass comes as often.
	fightPause = time.Hour
)

// renderedObject is one rendering of an object. A new one starts a new count.
type renderedObject struct {
	cel.Key
	rendered drift.Digest
}

type answers struct {
	count int
	first time.Time
}

func (m *mending) answersFor(o *judge.Compared) (renderedObject, answers) {
	id := renderedObject{o.Object.Key, o.Rendered}
	value, _ := m.answers.Get(id)
	a, _ := value.(answers)
	// Kyverno also generates for an update that is then refused. That is no fight, and a tenant could use it to end the repairs.
	byKyverno := len(otherManagers(o)) == 0 && m.Theirs.LastAdmitted(m.Spec.Policy.Name, m.Spec.Trigger.UID).After(a.first)
	if m.Since(a.first) < fightPause && !byKyverno {
		return id, a
	}
	return id, answers{first: m.Clock.Now()}
}

// countAnswer notes that Kyverno has carried out a request for the objects that had drifted.
func (m *mending) countAnswer() {
	for i := range m.comparison.Drifted {
		id, a := m.answersFor(&m.comparison.Drifted[i])
		a.count++
		m.answers.Add(id, a)
	}
}

func (m *mending) fights(o *judge.Compared) bool {
	_, a := m.answersFor(o)
	return a.count >= fightRequests
}

// otherManagers own a field that differs, and are not Kyverno's.
func otherManagers(o *judge.Compared) []string {
	return slices.DeleteFunc(slices.Clone(o.Managers), func(manager string) bool { return slices.Contains(downstream.Managers(), manager) })
}

func changedBack(o *judge.Compared) string {
	who := "no field manager but Kyverno's owns that, so look for a mutating webhook, or for a schema that drops the field"
	if others := otherManagers(o); len(others) > 0 {
		who = fmt.Sprintf("its field manager is %.100q", strings.Join(others, ", "))
	}
	return fmt.Sprintf("%s; it was repaired %d times and did not stay so, and %s. It is left alone for an hour, or until the policy renders something else",
		o.Summary, fightRequests, who)
}
