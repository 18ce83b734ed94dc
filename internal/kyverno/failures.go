package kyverno

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

const (
	maxFailures, maxMessage = 4096, 300
	// conflict is part of the API server's answer to an update of an old version.
	conflict = "the object has been modified"
)

type failure struct {
	// policy is named in full.
	policy, message string
	immutable       Object
	at              time.Time
}

// noteFailure remembers why a request failed, ours too, since Kyverno deletes it soon after.
func (r *Requests) noteFailure(request map[string]any) {
	state := text(request, "status", "state")
	if state != "Failed" && state != "Completed" {
		return
	}
	triggers := entriesOf(request)
	for _, entry := range triggers {
		o := owner{path.Base(text(request, "spec", "policy")), triggerOf(entry)}
		// One message has the errors of all its triggers.
		parts := []string{text(request, "status", "message")}
		if len(triggers) > 1 {
			parts = slices.DeleteFunc(strings.Split(parts[0], "; "), func(part string) bool {
				return !strings.Contains(part, text(entry, "trigger", "namespace")+"/"+text(entry, "trigger", "name")+":")
			})
		}
		// A retry that collides with Kyverno's own undoing says nothing of why the tries before it failed.
		if _, known := r.failures.Get(o); known && state == "Failed" && len(parts) > 0 && strings.Contains(parts[0], conflict) {
			continue
		}
		if r.failures.Remove(o); state == "Failed" && len(parts) > 0 {
			r.failures.Add(o, failure{text(request, "spec", "policy"), fmt.Sprintf("%.*s", maxMessage, parts[0]), immutableIn(parts[0]), r.clock.Now()})
		}
	}
}

// Failure returns Kyverno's message if its last request for a trigger failed. It may quote a Secret that the policy read.
func (r *Requests) Failure(policy string, trigger types.UID) (message string, failed bool) {
	found, failed := r.failures.Get(owner{policy, trigger})
	last, _ := found.(failure)
	return last.message, failed
}

// FailedOnImmutable returns the object on whose immutable field, and on nothing else, Kyverno's last request for a trigger failed, and when.
// The API server checks Kyverno's rights before that, so it also shows that Kyverno may write the new contents. The policy is named in full.
func (r *Requests) FailedOnImmutable(policy string, trigger types.UID) (Object, time.Time) {
	found, _ := r.failures.Get(owner{path.Base(policy), trigger})
	if last, _ := found.(failure); last.policy == policy {
		return last.immutable, last.at
	}
	return Object{}, time.Time{}
}

// triggerOf also reads a request of ours that names its triggers by name.
func triggerOf(entry map[string]any) types.UID {
	return types.UID(cmp.Or(text(entry, "trigger", "uid"), text(entry, "rule")))
}

func entriesOf(request map[string]any) (entries []map[string]any) {
	found, _, _ := unstructured.NestedFieldNoCopy(request, "spec", "ruleContext")
	list, _ := found.([]any)
	for _, entry := range list {
		fields, _ := entry.(map[string]any)
		entries = append(entries, fields)
	}
	return entries
}
