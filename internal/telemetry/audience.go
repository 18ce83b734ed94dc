package telemetry

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const maxNamed = 5

// emit puts an Event on the trigger and on the policy, and on a downstream if its namespace would
// otherwise hear nothing. message is given the namespace whose users will read it, or "" for the cluster's operators.
func (a *Announcer) emit(c *api.Cleanup, objects []api.ObjectRef, eventType, reason string, message func(namespace string) string) {
	if a.Events == nil {
		return
	}
	on := func(object api.ObjectRef, namespace string) {
		// The API server takes an Event only in its object's namespace, so a Namespace is said to be in itself.
		a.Events.Event(&corev1.ObjectReference{APIVersion: object.APIVersion, Kind: object.Kind, Namespace: namespace, Name: object.Name, UID: object.UID},
			eventType, reason, message(namespace))
	}
	trigger := c.Spec.Trigger
	if c.Spec.Reason == api.TriggerDeleted {
		// A Namespace that is gone takes no Event.
		on(trigger, trigger.Namespace)
	} else {
		on(trigger, trigger.Home())
	}
	a.onPolicy(c.Spec.Policy, eventType, reason, message(c.Spec.Policy.Namespace))

	// One more call at most: a trigger that serves many namespaces leaves them to their reports.
	abroad := slices.DeleteFunc(slices.Clone(objects), func(o api.ObjectRef) bool { return o.Namespace == "" || o.Namespace == trigger.Home() })
	if len(abroad) > 0 && !slices.ContainsFunc(abroad, func(o api.ObjectRef) bool { return o.Namespace != abroad[0].Namespace }) {
		on(abroad[0], abroad[0].Namespace)
	}
}

func listed(objects []api.ObjectRef, name func(api.ObjectRef) string) string {
	var names []string
	for _, o := range objects[:min(len(objects), maxNamed)] {
		names = append(names, name(o))
	}
	if more := len(objects) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

func nameIn(namespace string, c *api.Cleanup) func(api.ObjectRef) string {
	return func(o api.ObjectRef) string {
		if o.ShownIn(namespace, c.Spec.Trigger) {
			return o.String()
		}
		return o.Unnamed()
	}
}

func origin(c *api.Cleanup) string {
	return fmt.Sprintf("(trigger %s, policy %s, Cleanup %s/%s)", c.Spec.Trigger, c.Spec.Policy, c.Namespace, c.Name)
}

func originIn(namespace string, c *api.Cleanup) string {
	trigger := c.Spec.Trigger.Unnamed()
	if c.Spec.Trigger.Home() == namespace {
		trigger = c.Spec.Trigger.String()
	}
	return fmt.Sprintf("(trigger %s, policy %s, Cleanup %s)", trigger, c.Spec.Policy.NameIn(namespace), c.Name)
}
