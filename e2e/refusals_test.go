package e2e

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// gatesDeletion is false on Kyverno 1.18, which updates a downstream by deleting it.
func (p *play) gatesDeletion() bool { return p.KyvernoAtLeast("1.19") }

func (p *play) needsDeletionGate() {
	if !alone && !p.gatesDeletion() {
		p.Skip("skipped: Kyverno 1.18 updates a downstream by deleting it, so its deletions are not gated")
	}
}

// sparing adds wanted objects to an end: untouched, or on 1.18 at least there.
func (p *play) sparing(end scene.End, wanted ...scene.Ref) scene.End {
	if p.gatesDeletion() {
		end.Untouched = append(end.Untouched, wanted...)
	} else {
		end.There = append(end.There, wanted...)
	}
	return end
}

// awaitGate waits until the gate is registered for an object's kind, which follows a new policy by a moment.
func (p *play) awaitGate(ref scene.Ref) {
	p.Helper()
	if p.stage.gateless {
		return
	}
	resource, _ := meta.UnsafeGuessKindToResource(ref.GroupVersionKind())
	p.Eventually(func() string {
		var rules []admissionregistrationv1.RuleWithOperations
		registrations := p.Kube.AdmissionregistrationV1()
		validating, err := registrations.ValidatingWebhookConfigurations().Get(p.Context(), "gpol-reaper", metav1.GetOptions{})
		p.Must(client.IgnoreNotFound(err))
		for _, webhook := range validating.Webhooks {
			rules = append(rules, webhook.Rules...)
		}
		mutating, err := registrations.MutatingWebhookConfigurations().Get(p.Context(), "gpol-reaper", metav1.GetOptions{})
		p.Must(client.IgnoreNotFound(err))
		for _, webhook := range mutating.Webhooks {
			rules = append(rules, webhook.Rules...)
		}
		for _, rule := range rules {
			if slices.Contains(rule.Operations, admissionregistrationv1.Create) && slices.Contains(rule.Resources, resource.Resource) {
				return ""
			}
		}
		return "the gate is not registered for " + resource.Resource
	})
}

func (p *play) deletionRefused(trigger, object scene.Ref) {
	p.Helper()
	if p.gatesDeletion() {
		p.refused(admissionv1.Delete, "DeletionRefused", trigger, object)
	}
}

func (p *play) recreationRefused(trigger, object scene.Ref) {
	p.Helper()
	p.refused(admissionv1.Create, "RecreationRefused", trigger, object)
}

// refused waits until a refusal shows in the history, in Events and in the metrics.
func (p *play) refused(operation admissionv1.Operation, event string, trigger, object scene.Ref) {
	p.Helper()
	if alone {
		return
	}
	var record, step string
	p.Eventually(func() string {
		for _, c := range p.Cleanups() {
			i := slices.IndexFunc(c.Spec.Gate, func(review api.GateReview) bool {
				return !review.Allowed && review.Operation == operation && review.Object.String() == object.String() && review.Reason != "" && review.Message != ""
			})
			if i >= 0 && c.Spec.Trigger.String() == trigger.String() {
				record, step = c.Name, c.Spec.Gate[i].String()
				return ""
			}
		}
		return fmt.Sprintf("no Cleanup for %s lists a refused %s of %s", trigger, operation, object)
	})
	p.Eventually(func() string {
		if !strings.Contains(html.UnescapeString(p.page(p.stage.reaper.DashboardURL+"/cleanups/"+record)), step) {
			return fmt.Sprintf("the timeline of %s lacks the step %q", record, step)
		}
		return ""
	})
	p.event(event, trigger.Name, p.ID)
	counted := regexp.MustCompile(fmt.Sprintf(`(?m)^gpol_reaper_gate_refusals_total\{operation=%q,policy="([^"]+/)?%s",reason="\w+"\} [1-9]`, operation, p.ID))
	if !counted.MatchString(p.page(p.stage.reaper.HTTPURL + "/metrics")) {
		p.Errorf("no metric matches %s", counted)
	}
}

func (p *play) page(url string) string {
	p.Helper()
	response, err := http.Get(url)
	p.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	p.Must(err)
	return string(body)
}

// allFinished waits until the scene's policy has no open Cleanup.
func (p *play) allFinished() {
	p.Helper()
	if alone {
		return
	}
	p.Eventually(func() string {
		for _, c := range p.Cleanups() {
			if !c.Finished() {
				return fmt.Sprintf("Cleanup %s is still %s", c.Name, c.Status.Phase)
			}
		}
		return ""
	})
}
