package judge_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// The model is a small cluster in which policies and triggers share the ConfigMaps of namespace a.
// What is wanted in it is worked out here in plain Go, with no CEL and no index.

var (
	policyNames = []string{"p", "q"}
	triggerKeys = []string{"a/x", "a/y", "b/z"}
	objectNames = []string{"one", "two", "three"}
)

// variant is how a policy is written.
type variant string

const (
	plain             variant = "plain"
	selectsNamespaces variant = "selects namespaces"
	looksUpItsMatch   variant = "looks up its match"
	looksUpItsName    variant = "looks up its name"
	looksUpItsData    variant = "looks up its data"
	randomData        variant = "has random data"
	// A policy that is broken wants what it did before: Kyverno may still run that revision.
	broken  variant = "does not compile"
	deleted variant = "is deleted"
)

var working = []variant{plain, selectsNamespaces, looksUpItsMatch, looksUpItsName, looksUpItsData, randomData}

func (v variant) policy(name string) kubetest.Policy {
	const setting = "resource.Get('v1', 'secrets', 'a', 'setting').metadata.labels.name"
	p := kubetest.Policy{Name: name, Into: "'a'", Names: "object.metadata.labels.name"}
	switch v {
	case selectsNamespaces:
		p.Constraints = "namespaceSelector: {matchLabels: {opted: 'true'}}"
	case looksUpItsMatch:
		p.Condition = kubetest.On(name) + " && " + setting + " != 'two'"
	case looksUpItsName:
		p.Names = setting
	case looksUpItsData:
		p.Data = "{'k': " + setting + "}"
	case randomData:
		p.Data = "{'k': random('[a-z]{8}')}"
	case broken:
		p.Condition = "nonsense("
	}
	return p
}

type trigger struct {
	// under has the letters of the policies that it opts into, and name is that of the object that it asks for.
	under, name string
}

func (t trigger) object(key string) *kubetest.Object {
	labels := []string{"name=" + t.name}
	for _, policy := range t.under {
		labels = append(labels, fmt.Sprintf("%c=on", policy))
	}
	return kubetest.Plain("ServiceAccount", key, labels...)
}

type model struct {
	policies map[string]variant
	broken   map[string]bool
	triggers map[string]trigger
	opted    map[string]bool
	// setting is what the lookups read.
	setting string
}

type want struct{ policy, trigger string }

// wanting returns who wants an object.
func (m model) wanting(object string) (all []want) {
	for _, policy := range slices.Sorted(maps.Keys(m.policies)) {
		for _, key := range slices.Sorted(maps.Keys(m.triggers)) {
			namespace, _, _ := strings.Cut(key, "/")
			matches, name := strings.Contains(m.triggers[key].under, policy), m.triggers[key].name
			switch m.policies[policy] {
			case selectsNamespaces:
				matches = matches && m.opted[namespace]
			case looksUpItsMatch:
				matches = matches && m.setting != "two"
			case looksUpItsName:
				name = m.setting
			}
			if matches && name == object {
				all = append(all, want{policy, key})
			}
		}
	}
	return all
}

// provable reports whether nothing is left that gives a reason to keep an orphan of the policy.
func (m model) provable(policy string) bool {
	return m.policies[policy] != "" && len(m.broken) == 0 && !slices.Contains(slices.Collect(maps.Values(m.policies)), randomData)
}
