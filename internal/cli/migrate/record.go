package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// deed is what a command did to one object. why is never an error's text, which may quote a Secret.
type deed struct {
	outcome api.Outcome
	at      time.Time
	why     string
}

func generatingPolicy(ref api.PolicyRef) api.ObjectRef {
	kind := policies.ClusterKind.Kind
	if ref.Namespace != "" {
		kind = policies.NamespacedKind.Kind
	}
	return api.ObjectRef{APIVersion: policies.Group + "/v1", Kind: kind, Namespace: ref.Namespace, Name: ref.Name}
}

// recordAs makes Run leave what it did in the history, also if it is interrupted. One record has the objects
// of many triggers, so that a migration does not push all else out of the history.
func (p *Plan) recordAs(s *snapshot.Snapshot, cause api.Cause, policy api.ObjectRef, message string) {
	run := p.Run
	p.Run = func(ctx context.Context) error {
		spec := api.CleanupSpec{
			Policy: api.PolicyRef{Namespace: policy.Namespace, Name: policy.Name}, Trigger: policy, Reason: cause, Message: message, ChangedAt: *records.At(time.Now()),
		}
		ran := run(ctx)
		if err := p.record(context.WithoutCancel(ctx), s, spec); err != nil {
			p.Notes = append(p.Notes, "Warning: `gpol-reaper history` will not show this, so keep this output. Its Cleanup could not be stored: "+err.Error())
		}
		return ran
	}
}

func (p *Plan) record(ctx context.Context, s *snapshot.Snapshot, spec api.CleanupSpec) error {
	var entries []api.DownstreamStatus
	for _, item := range having(p.Items, func(item *Item) bool { return item.done != nil }) {
		e := api.DownstreamStatus{ObjectRef: item.Object, Outcome: item.done.outcome, Message: records.Clip(item.done.why)}
		if e.Outcome == api.OutcomePruned || e.Outcome == api.OutcomeReplaced {
			e.DeletedAt = records.At(item.done.at)
		} else if !item.asIs {
			e.Fields, e.Difference = item.Fields, records.Clip(item.difference)
		}
		entries = append(entries, e)
	}
	if len(entries) == 0 || s.Cleanups() == nil {
		return nil
	}
	client, err := records.NewClient(s.AsPerson(), s.Cleanups().GetNamespace())
	if err != nil {
		return err
	}
	spec.ChangedBy = person(ctx, s)
	for some := range slices.Chunk(entries, records.MaxDownstreams) {
		summary := fmt.Sprint(strings.ToLower(string(some[0].Outcome)), " ", records.Names(some, some[0].Outcome))
		if err := records.WriteCommand(ctx, client, spec, some, summary); err != nil {
			return err
		}
	}
	return nil
}

// person returns the user who runs the command, or "" if the API server does not say.
func person(ctx context.Context, s *snapshot.Snapshot) string {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	client, err := authenticationclient.NewForConfig(s.AsPerson())
	if err != nil {
		return ""
	}
	self, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return records.Clip(self.Status.UserInfo.Username)
}
