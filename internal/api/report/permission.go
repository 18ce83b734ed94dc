package report

import (
	"fmt"
	"strings"
)

// Rule returns the permission as one line of YAML, ready to add to a ClusterRole's rules.
func (p Permission) Rule() string {
	return fmt.Sprintf("{apiGroups: [%q], resources: [%q], verbs: [%s]}", p.Group, p.Resource, strings.Join(p.Verbs, ", "))
}
