package dashboard

import (
	"maps"
	"net/url"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// maxDeleted bounds the deleted policies in a drop-down. Their names come from labels, which a tenant can write.
const maxDeleted = 200

// policyNames are the policies that exist, and the lists that have rows of any policy.
type policyNames struct {
	existing []string
	lists    []policyRows
}

// policyRows counts the rows of one list by policy.
type policyRows struct {
	title, path string
	rows        map[string]int
}

func (r request) policyNames() (names policyNames) {
	for _, p := range r.status.Policies {
		names.existing = append(names.existing, p.Key())
	}
	add := func(title, path string, lists ...[]report.Finding) map[string]int {
		rows := map[string]int{}
		for _, list := range lists {
			for i := range list {
				rows[list[i].Policy.String()]++
			}
		}
		names.lists = append(names.lists, policyRows{title, path, rows})
		return rows
	}
	add("Orphans", "/orphans", r.status.Sweep.Orphans, r.status.Sweep.Undecided)
	add("Left over", "/leftovers", r.status.Sweep.Leftovers)
	recorded := add("Cleanups", "/cleanups")
	for _, c := range r.cleanups {
		recorded[c.Spec.Policy.String()]++
	}
	return names
}

// options has the policies that exist, and then the deleted ones that still have rows.
func (names policyNames) options() []string {
	deleted := map[string]int{}
	for _, list := range names.lists {
		maps.Copy(deleted, list.rows)
	}
	for _, name := range append(names.existing, "") {
		delete(deleted, name)
	}
	return append(slices.Sorted(slices.Values(names.existing)), slices.Sorted(maps.Keys(deleted))[:min(len(deleted), maxDeleted)]...)
}

// policyLink leads to the rows of one policy in a list.
type policyLink struct {
	Title, Link string
	Count       int
}

// RowsOfPolicy links to the lists that have rows of the policy in the filter.
func (q query) RowsOfPolicy() (links []policyLink) {
	name := q.Get(policyParam.Name)
	for _, list := range q.policies().lists {
		if n := list.rows[name]; n > 0 {
			links = append(links, policyLink{list.title, link(list.path, url.Values{policyParam.Name: {name}}), n})
		}
	}
	return links
}
