package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/client-go/dynamic"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

const kyvernoUser, tenantUser = "system:serviceaccount:kyverno:background", "alice"

var errNotAdmitted = errors.New("a webhook refused the request")

// admittingAPI writes to the cluster after asking the webhooks that are registered there, as the API server does.
type admittingAPI struct {
	t       *testing.T
	cluster *kubetest.Server
	client  dynamic.Interface
	// handler is nil while we are down.
	handler atomic.Pointer[http.Handler]
	seen    *tally
	// configuration is the last one that was read.
	configuration atomic.Pointer[registrationv1.ValidatingWebhookConfiguration]
}

func (a *admittingAPI) resource(o *kubetest.Object) dynamic.ResourceInterface {
	return a.client.Resource(modelResources[o.GetKind()]).Namespace(o.GetNamespace())
}

func (a *admittingAPI) create(ctx context.Context, user string, o *kubetest.Object) (*kubetest.Object, error) {
	if !a.admits(ctx, user, admissionv1.Create, nil, o) {
		return nil, errNotAdmitted
	}
	return a.resource(o).Create(ctx, o, metav1.CreateOptions{})
}

// update replaces whatever has the name. The API server validates before it asks the webhooks.
func (a *admittingAPI) update(ctx context.Context, user string, o *kubetest.Object) (*kubetest.Object, error) {
	if before := nameOf(o).in(a.cluster); before != nil && contentsOf(before).role != contentsOf(o).role {
		return nil, apierrors.NewInvalid(o.GroupVersionKind().GroupKind(), o.GetName(), field.ErrorList{field.Invalid(field.NewPath("roleRef"), o.Object["roleRef"], "cannot change roleRef")})
	} else if before != nil && !a.admits(ctx, user, admissionv1.Update, before, o) {
		return nil, errNotAdmitted
	}
	o = o.DeepCopy()
	o.SetResourceVersion("")
	return a.resource(o).Update(ctx, o, metav1.UpdateOptions{})
}

// remove deletes whatever has the name, and reports whether it did.
func (a *admittingAPI) remove(ctx context.Context, user string, name objectName) bool {
	o := name.in(a.cluster)
	return o != nil && a.admits(ctx, user, admissionv1.Delete, o, nil) &&
		a.resource(o).Delete(ctx, o.GetName(), *metav1.NewPreconditionDeleteOptions(string(o.GetUID()))) == nil
}

func (a *admittingAPI) admits(ctx context.Context, user string, operation admissionv1.Operation, before, after *kubetest.Object) bool {
	stored := a.cluster.Get("validatingwebhookconfigurations", webhook.ConfigurationName)
	if stored == nil {
		return true
	}
	configuration := a.configuration.Load()
	if configuration == nil || configuration.ResourceVersion != stored.GetResourceVersion() {
		configuration = &registrationv1.ValidatingWebhookConfiguration{}
		a.check(runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, configuration))
		a.configuration.Store(configuration)
	}
	request := &admissionv1.AdmissionRequest{UID: "review", Operation: operation}
	request.UserInfo.Username = user
	var objects []*kubetest.Object
	for raw, o := range map[*runtime.RawExtension]*kubetest.Object{&request.OldObject: before, &request.Object: after} {
		if o != nil {
			raw.Object, objects = o, append(objects, o)
			request.Kind, request.Resource = metav1.GroupVersionKind(o.GroupVersionKind()), metav1.GroupVersionResource(modelResources[o.GetKind()])
			request.Namespace, request.Name = o.GetNamespace(), o.GetName()
		}
	}
	body := sync.OnceValue(func() []byte {
		body, err := json.Marshal(admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: request})
		a.check(err)
		return body
	})
	for _, hook := range configuration.Webhooks {
		if a.covers(hook, operation, objects) && a.meetsConditions(hook, body()) && !a.call(ctx, hook, operation, body()) {
			return false
		}
	}
	return true
}

func (a *admittingAPI) covers(hook registrationv1.ValidatingWebhook, operation admissionv1.Operation, objects []*kubetest.Object) bool {
	selects := func(selector *metav1.LabelSelector, set labels.Set) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		a.check(err)
		return selector == nil || parsed.Matches(set)
	}
	o := objects[0]
	attributes := admission.NewAttributesRecord(nil, nil, o.GroupVersionKind(), o.GetNamespace(), o.GetName(), modelResources[o.GetKind()], "", admission.Operation(operation), nil, false, nil)
	return slices.ContainsFunc(hook.Rules, func(rule registrationv1.RuleWithOperations) bool {
		return (&rules.Matcher{Rule: rule, Attr: attributes}).Matches()
	}) &&
		selects(hook.NamespaceSelector, labels.Set{corev1.LabelMetadataName: o.GetNamespace()}) &&
		slices.ContainsFunc(objects, func(o *kubetest.Object) bool { return selects(hook.ObjectSelector, o.GetLabels()) })
}

func (a *admittingAPI) meetsConditions(hook registrationv1.ValidatingWebhook, body []byte) bool {
	var review struct{ Request map[string]any }
	a.check(json.Unmarshal(body, &review))
	return !slices.ContainsFunc(hook.MatchConditions, func(condition registrationv1.MatchCondition) bool {
		program, err := compileMatchCondition(condition.Expression)
		if a.check(err); err != nil {
			return true
		}
		value, _, err := program.Eval(map[string]any{"request": review.Request, "object": review.Request["object"], "oldObject": review.Request["oldObject"]})
		a.check(err)
		return value.Value() != true
	})
}

var matchConditionPrograms sync.Map

func compileMatchCondition(expression string) (celgo.Program, error) {
	compile, _ := matchConditionPrograms.LoadOrStore(expression, sync.OnceValues(func() (celgo.Program, error) {
		env, err := celgo.NewEnv(celgo.OptionalTypes())
		if err != nil {
			return nil, err
		}
		parsed, issues := env.Parse(expression)
		if issues.Err() != nil {
			return nil, issues.Err()
		}
		return env.Program(parsed)
	}))
	return compile.(func() (celgo.Program, error))()
}

func (a *admittingAPI) call(ctx context.Context, hook registrationv1.ValidatingWebhook, operation admissionv1.Operation, body []byte) (allowed bool) {
	handler := a.handler.Load()
	if handler == nil {
		a.seen.add(hook.Name + " was down for " + string(operation))
		return *hook.FailurePolicy == registrationv1.Ignore
	}
	request, response := httptest.NewRequestWithContext(ctx, http.MethodPost, *hook.ClientConfig.Service.Path, bytes.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	(*handler).ServeHTTP(response, request)
	var review admissionv1.AdmissionReview
	if json.Unmarshal(response.Body.Bytes(), &review) != nil || review.Response == nil {
		a.t.Errorf("%s answers %d: %s", hook.Name, response.Code, response.Body)
		return false
	}
	if !review.Response.Allowed {
		a.seen.add(hook.Name + " refused " + string(operation))
	}
	return review.Response.Allowed
}

func (a *admittingAPI) check(err error) {
	if a.t.Helper(); err != nil {
		a.t.Error(err)
	}
}
