package annotation

import (
	"strings"
	"time"
)

// DelayKey is the annotation that says for how long a policy's orphans are kept.
const DelayKey = "gpol-reaper.io/delay"

// Delay is that annotation's meaning.
type Delay struct {
	time.Duration
	Set bool
	// Invalid acts as Confirm, and is reported.
	Invalid bool
}

// DelayOf reads it from a policy's annotations.
func DelayOf(annotations map[string]string) Delay {
	value, set := annotations[DelayKey]
	if !set {
		return Delay{}
	}
	d, err := time.ParseDuration(strings.TrimSpace(value))
	if err != nil || d < 0 {
		return Delay{Set: true, Invalid: true}
	}
	return Delay{Duration: d, Set: true}
}

// Or returns the server's delay unless the policy has its own.
func (d Delay) Or(server time.Duration) time.Duration {
	if d.Set {
		return d.Duration
	}
	return server
}
