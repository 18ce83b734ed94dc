package annotation

// OverridesKey is the annotation of a policy that says whether Key counts on its triggers and downstreams.
const OverridesKey = "gpol-reaper.io/overrides"

// Overrides is its value, or that of --overrides. Any but these two acts as if it were not set.
type Overrides string

// The values.
const (
	Allow Overrides = "allow"
	Deny  Overrides = "deny"
)

// Invalid reports a value that is set, and neither of the two.
func (o Overrides) Invalid() bool { return o != "" && o != Allow && o != Deny }
