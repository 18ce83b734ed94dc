package report

import (
	"fmt"
	"slices"
)

// List names one list of findings.
type List string

// The lists that can lack a finding.
const (
	Orphans   List = "orphans"
	Drifted   List = "drifted"
	Missing   List = "missing"
	Unadopted List = "unadopted"
	Leftovers List = "leftovers"
)

// Unchecked is something that was not looked at. While there is one, its lists are no all-clear.
// The dashboard, the metrics and audit all take this from here.
type Unchecked struct {
	Reason  string `json:"reason"`
	Count   int    `json:"count"`
	Message string `json:"message"`
	Lists   []List `json:"lists"`
}

// The reasons of an Unchecked.
const (
	NotCurrent          = "NotCurrent"
	Unlisted            = "Unlisted"
	PolicyBroken        = "PolicyBroken"
	Evaluating          = "Evaluating"
	Undecided           = "Undecided"
	Unevaluated         = "Unevaluated"
	Uncompared          = "Uncompared"
	ClusterPolicy       = "ClusterPolicy"
	Searching           = "Searching"
	Unsearched          = "Unsearched"
	ClusterPolicyUnread = "ClusterPolicyUnread"
)

// Unchecked has the gravest first, and is never nil.
func (s Status) Unchecked() []Unchecked {
	var (
		found                          = []Unchecked{}
		all                            = []List{Orphans, Drifted, Missing, Unadopted, Leftovers}
		unlisted                       = map[string]bool{}
		uncompared, unread, unsearched int
	)
	add := func(reason string, n int, one, many string, lists ...List) {
		if n == 1 {
			found = append(found, Unchecked{reason, n, one, lists})
		} else if n > 1 {
			found = append(found, Unchecked{reason, n, fmt.Sprintf(many, n), lists})
		}
	}
	for _, u := range s.Sweep.Unseen {
		switch {
		case u.Needed:
			unlisted[u.Resource] = true
		case u.Legacy:
			unread = 1
		default:
			unsearched++
		}
	}
	for _, p := range s.Policies {
		for _, resource := range p.Unseen {
			unlisted[resource] = true
		}
		if p.Uncompared() && !slices.Contains(s.Sweep.Broken, p.Key()) {
			uncompared++
		}
	}
	if !s.Health.Current() || slices.ContainsFunc(s.Health.Problems, func(p Problem) bool { return p.Reason == Outdated }) {
		add(NotCurrent, 1, "the findings are not current", "", all...)
	}
	add(Unlisted, len(unlisted), "1 resource that a policy needs cannot be listed", "%d resources that policies need cannot be listed", all...)
	add(PolicyBroken, len(s.Sweep.Broken), "1 policy does not compile", "%d policies do not compile", Orphans, Drifted, Missing, Unadopted)
	add(Evaluating, len(s.Sweep.Evaluating), "1 policy is still being evaluated", "%d policies are still being evaluated", all...)
	add(Undecided, len(s.Sweep.Undecided), "1 downstream is undecided", "%d downstreams are undecided", Orphans, Drifted)
	add(Unevaluated, len(s.Sweep.Unevaluated), "1 trigger could not be evaluated", "%d triggers could not be evaluated", Missing, Unadopted)
	add(Uncompared, uncompared, "not compared under 1 policy", "not compared under %d policies", Drifted)
	add(ClusterPolicy, len(s.Sweep.ClusterPolicies), "1 ClusterPolicy or Policy generates objects, and is not checked",
		"%d ClusterPolicies or Policies generate objects, and are not checked", Orphans, Drifted, Missing)
	add(ClusterPolicyUnread, unread, "the ClusterPolicies and Policies cannot be read", "", Orphans, Drifted, Missing, Leftovers)
	if s.Sweep.Searching {
		add(Searching, 1, "the search for what a ClusterPolicy or Policy has left is not finished", "", Leftovers)
	}
	// Few accounts may list every kind, so this counts only against the list that no policy's text can narrow.
	add(Unsearched, unsearched, "1 resource that no policy names could not be searched", "%d resources that no policy names could not be searched", Leftovers)
	return found
}

// UncheckedIn returns those that concern one list.
func (s Status) UncheckedIn(list List) []Unchecked {
	return slices.DeleteFunc(s.Unchecked(), func(u Unchecked) bool { return !slices.Contains(u.Lists, list) })
}
