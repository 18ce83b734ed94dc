package v1alpha1

import (
	"regexp"
	"strings"
	"sync"

	"github.com/gpol-reaper/gpol-reaper/docs"
)

// This file has the parts of what a namespace's users may read. A decision's Message is not
// one of them: it can name sharers, clone sources and lookups anywhere in the cluster.

// Home is the namespace that the object is in, or that it is. Other cluster-scoped objects have none.
func (r ObjectRef) Home() string {
	if r.APIVersion == "v1" && r.Kind == "Namespace" {
		return r.Name
	}
	return r.Namespace
}

// ShownIn reports whether a namespace may learn the name of a downstream: one of its
// own, or a cluster-scoped one that was generated for a trigger of its own.
func (r ObjectRef) ShownIn(namespace string, trigger ObjectRef) bool {
	return r.Home() == namespace || (r.Home() == "" && trigger.Home() == namespace)
}

// Unnamed stands for an object whose name is withheld.
func (r ObjectRef) Unnamed() string { return r.Kind + " outside this namespace" }

// NameIn withholds the name of another namespace's policy.
func (r PolicyRef) NameIn(namespace string) string {
	if r.Namespace != "" && r.Namespace != namespace {
		return "(withheld)"
	}
	return r.String()
}

var glosses = sync.OnceValue(func() map[Reason]string {
	link, all := regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`), map[Reason]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (.+) \\| .+ \\|\\r?$").FindAllStringSubmatch(docs.Reasons, -1) {
		all[Reason(row[1])], _, _ = strings.Cut(link.ReplaceAllString(row[2], "$1"), ". ")
	}
	return all
})

// Gloss is the reason with the first sentence of its meaning in docs/reasons.md. It names no object.
func (r Reason) Gloss() string {
	if meaning := glosses()[r]; meaning != "" {
		return string(r) + ": " + strings.TrimSuffix(meaning, ".") + "."
	}
	return string(r) + "."
}
