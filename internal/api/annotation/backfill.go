package annotation

import "cmp"

// BackfillKey is the annotation that says whether what a policy lacks is generated without being asked for.
const BackfillKey = "gpol-reaper.io/backfill"

// AdoptedKey is put on an object by adopt, and names the policy that it came from.
const AdoptedKey = "gpol-reaper.io/adopted-from"

// BackfillOf returns Unset, Auto, Off or Misspelt, which acts as Off.
func BackfillOf(annotations map[string]string) Cleanup {
	if value, set := annotations[BackfillKey]; set {
		return cmp.Or(map[string]Cleanup{"auto": Auto, "off": Off}[value], Misspelt)
	}
	return Unset
}
