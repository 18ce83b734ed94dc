package v1alpha1

import (
	"regexp"
	"strings"
	"sync"

	"github.com/gpol-reaper/gpol-reaper/docs"
)

var remedies = sync.OnceValue(func() map[Reason]string {
	link, all := regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`), map[Reason]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|.*\\| (.+) \\|\\r?$").FindAllStringSubmatch(docs.Reasons, -1) {
		all[Reason(row[1])] = strings.TrimSpace(link.ReplaceAllString(row[2], "$1"))
	}
	return all
})

// Remedy is the "What to do" of docs/reasons.md, with its code still in backticks. It is empty for a reason that is not known.
func (r Reason) Remedy() string { return remedies()[r] }
