package reports

import (
	"maps"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
)

// underWay replaces settle for what is being deleted, generated or repaired, which in a mass event can take a while.
const underWay = 2 * time.Minute

// ledger decides what the reports say. It makes no call.
type ledger struct {
	// settle is how long a finding must be there, or be gone, before a report says so: two looks.
	settle time.Duration
	shown  map[place]result
	// coming are seen and not shown yet. going are shown and no longer seen.
	coming map[place]sighting
	going  map[place]time.Time
	// cut are the namespaces whose inherited report left findings out. Those have lasted already.
	cut map[string]bool
}

type sighting struct {
	message string
	since   time.Time
}

// inherit starts from what an earlier leader wrote, so that the same findings give the same reports.
func inherit(stored []*policyReport, pause time.Duration) *ledger {
	l := &ledger{settle: pause - time.Second, shown: map[place]result{}, cut: map[string]bool{}}
	for _, s := range stored {
		for _, r := range s.Results {
			if r.Rule == truncated {
				l.cut[s.Namespace] = true
			} else {
				l.shown[place{s.Namespace, r.id()}] = r.identified(s.Namespace)
			}
		}
	}
	return l
}

// advance takes in a picture, and returns the results of each namespace that has any.
func (l *ledger) advance(p picture, now time.Time) map[string][]result {
	coming, going := map[place]sighting{}, map[place]time.Time{}
	for at, r := range p.results {
		before, shown := l.shown[at]
		if r.Timestamp = before.Timestamp; reflect.DeepEqual(r, before) {
			continue
		}
		seen := l.coming[at]
		if seen.message != r.Message {
			seen = sighting{r.Message, now}
		}
		if now.Sub(seen.since) < l.patience(r, shown) && (shown || !l.cut[at.namespace]) {
			coming[at] = seen
			continue
		}
		r.Timestamp = metav1.Timestamp{Seconds: seen.since.Unix()}
		l.shown[at] = r
	}
	maps.DeleteFunc(l.shown, func(at place, r result) bool {
		if _, seen := p.results[at]; seen || p.blindTo(at, r) {
			return false
		}
		since, known := l.going[at]
		if !known {
			since = now
		}
		going[at] = since
		return now.Sub(since) >= l.settle
	})
	l.coming, l.going, l.cut = coming, going, nil

	byNamespace := map[string][]result{}
	for at, r := range l.shown {
		byNamespace[at.namespace] = append(byNamespace[at.namespace], r)
	}
	return byNamespace
}

// interrupt forgets for how long things have been so, since nobody was looking.
func (l *ledger) interrupt() { l.coming, l.going = nil, nil }

// patience is short for a result that replaces another, which is no longer true.
func (l *ledger) patience(r result, replaces bool) time.Duration {
	if replaces {
		return l.settle
	}
	switch r.Properties["action"] {
	case string(decide.Delete), report.Generate, string(decide.Repair), string(decide.Recreate):
		return underWay
	default:
		return l.settle
	}
}
