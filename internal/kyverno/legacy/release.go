package legacy

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Object names a ClusterPolicy or, with a namespace, a Policy.
func Object(ref api.PolicyRef) api.ObjectRef {
	kind := "ClusterPolicy"
	if ref.Namespace != "" {
		kind = "Policy"
	}
	return api.ObjectRef{APIVersion: Group + "/v1", Kind: kind, Namespace: ref.Namespace, Name: ref.Name}
}

// DeleteCommand is the command that deletes it.
func DeleteCommand(ref api.PolicyRef) string {
	if ref.Namespace != "" {
		return "kubectl delete policies.kyverno.io " + ref.Name + " -n " + ref.Namespace
	}
	// Other projects have a kind of that name, too.
	return "kubectl delete clusterpolicies.kyverno.io " + ref.Name
}

// Release makes the generate rules of one policy leave their objects behind.
type Release struct {
	Client dynamic.Interface
	Policy api.PolicyRef
	// StopsSync also turns synchronize off. While that is on, Kyverno takes back an object that gets other labels.
	StopsSync bool
}

// Fields says what it sets.
func (r Release) Fields() string {
	if r.StopsSync {
		return "orphanDownstreamOnPolicyDelete: true and synchronize: false"
	}
	return "orphanDownstreamOnPolicyDelete: true"
}

func (r Release) client() dynamic.ResourceInterface {
	object := Object(r.Policy)
	plural := strings.TrimSuffix(strings.ToLower(object.Kind), "y") + "ies"
	return r.Client.Resource(object.GroupVersionKind().GroupVersion().WithResource(plural)).Namespace(r.Policy.Namespace)
}

// Read returns the policy, and whether any of its rules has yet to be changed.
func (r Release) Read(ctx context.Context) (_ Policy, due bool, _ error) {
	_, p, due, err := r.edited(ctx)
	return p, due, err
}

// Apply changes all rules in one write, if there is anything to change.
func (r Release) Apply(ctx context.Context, dryRun bool) error {
	options := metav1.UpdateOptions{FieldManager: downstream.AdoptManager}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, _, due, err := r.edited(ctx)
		if err != nil || !due {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
		defer cancel()
		_, err = r.client().Update(ctx, object, options)
		return err
	})
}

// edited reads the policy, and changes its copy.
func (r Release) edited(ctx context.Context) (object *unstructured.Unstructured, p Policy, changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	if object, err = r.client().Get(ctx, r.Policy.Name, metav1.GetOptions{}); err == nil {
		p, err = Parse(object)
	}
	if err != nil {
		return nil, p, false, err
	}
	stored, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "rules")
	for i, rule := range p.Rules {
		if !rule.generates() {
			continue
		}
		// parse has proven the types.
		generate := stored.([]any)[i].(map[string]any)["generate"].(map[string]any)
		if generate["orphanDownstreamOnPolicyDelete"] != true {
			generate["orphanDownstreamOnPolicyDelete"], changed = true, true
		}
		if r.StopsSync && generate["synchronize"] == true {
			generate["synchronize"], changed = false, true
		}
	}
	return object, p, changed, nil
}
