package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/input"
)

// objections are what compiles, and is most likely a mistake all the same.
func objections(read []input.Policy, checked []checkedPolicy) (all []string) {
	files, known := map[api.PolicyRef]string{}, []string{annotation.Key, annotation.DelayKey, annotation.BackfillKey, annotation.OverridesKey, annotation.DriftKey}
	for i, p := range checked {
		object := func(format string, args ...any) {
			all = append(all, fmt.Sprintf("%s: policy %s: ", p.File, p.Policy)+fmt.Sprintf(format, args...))
		}
		if other, twice := files[p.Policy]; twice {
			object("the name is also used in %s, and only one of them can be applied", other)
		}
		files[p.Policy] = p.File
		if p.Compiles && p.Cleaning == report.Never {
			object("it is never cleaned. %s", p.Why[0])
		}
		if p.Compiles && len(p.Errors) > 0 {
			object("an annotation has a value that is not valid")
		}
		for _, key := range slices.Sorted(maps.Keys(read[i].Object.GetAnnotations())) {
			if strings.Contains(strings.ToLower(key), "reaper") && !slices.Contains(known, key) {
				object("the annotation %q is none of %s", key, strings.Join(known, ", "))
			}
		}
	}
	return all
}
