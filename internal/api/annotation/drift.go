package annotation

// DriftKey is the annotation of a policy that says what happens to a downstream which differs from its rendering.
const DriftKey = "gpol-reaper.io/drift"

// Drift is its value, or that of --drift.
type Drift string

// The values. Any other acts as DriftReport.
const (
	DriftRepair Drift = "repair"
	DriftReport Drift = "report"
	DriftOff    Drift = "off"
)

// Invalid reports a value that is set, and none of the three.
func (d Drift) Invalid() bool {
	return d != "" && d != DriftRepair && d != DriftReport && d != DriftOff
}

// Or returns the policy's own value, or else the server's, or else the default.
func (d Drift) Or(server Drift) Drift {
	switch {
	case d.Invalid():
		return DriftReport
	case d != "":
		return d
	case server != "":
		return server
	}
	return DriftRepair
}
