package reports

import (
	"context"
	"reflect"
	"regexp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// retries space out the calls that have not had their effect, be it that they failed or that something undoes them.
type retries struct {
	byTarget map[target]attempt
	// denied is for RBAC, which would refuse every other namespace too.
	denied map[API]attempt
	// logged are the kinds of failure that have had their line.
	logged map[metav1.StatusReason]bool
}

type attempt struct {
	count   int
	next    time.Time
	content *Content
	err     error
}

func (a attempt) again(content *Content, err error) attempt {
	return attempt{a.count + 1, time.Now().Add(backoff(a.count)), content, err}
}

// byAuthorizer tells RBAC's refusal from that of a quota, a webhook or a terminating namespace.
var byAuthorizer = regexp.MustCompile(`cannot \w+ resource`)

func (t *term) apply(ctx context.Context, changes []change) {
	if len(changes) == 0 || t.logged == nil {
		t.retries = retries{denied: map[API]attempt{}, logged: map[metav1.StatusReason]bool{}}
	}
	before, started := t.byTarget, time.Now()
	t.byTarget = map[target]attempt{}
	for _, c := range changes {
		last := before[c.target]
		if last.err == nil && !reflect.DeepEqual(last.content, c.content) {
			last = attempt{}
		}
		t.byTarget[c.target] = last
		// What is left after one interval is planned again, from newer findings.
		if now := time.Now(); ctx.Err() != nil || now.Sub(started) > interval || now.Before(last.next) || now.Before(t.denied[c.api].next) {
			continue
		}
		err := c.do(ctx, t.Client)
		if apierrors.IsForbidden(err) && byAuthorizer.MatchString(err.Error()) {
			t.denied[c.api] = t.denied[c.api].again(nil, err)
		} else {
			t.byTarget[c.target] = last.again(c.content, err)
		}
		// The watch will bring what a conflict was about.
		if raced := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err); err != nil && !raced && ctx.Err() == nil {
			t.complain(c.target, err)
		}
	}
}

func (t *term) complain(at target, err error) {
	if reason := apierrors.ReasonForError(err); !t.logged[reason] {
		t.logged[reason] = true
		t.Log.Warn("a report could not be written, and is tried again less and less often; if a permission is missing, upgrade the chart or pass --policy-reports=false",
			"resource", at.api.String(), "namespace", at.namespace, "error", err)
	}
}
