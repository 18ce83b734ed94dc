package report

// Unknown is the value of a Setting that could not be read.
const Unknown = "unknown"

// Kyverno is what was found out about the running Kyverno.
type Kyverno struct {
	Settings []Setting `json:"settings"`
	Warnings []string  `json:"warnings"`
}

// Setting is one of Kyverno's.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Known bool   `json:"known"`
	// Source is where the value was read, or why it is not known.
	Source string `json:"source"`
	// Flag is the flag of gpol-reaper that supplies or overrides it.
	Flag string `json:"flag"`
}

// Origin is Source and, for a setting that is not known, the way to supply it.
func (s Setting) Origin() string {
	if s.Known {
		return s.Source
	}
	return s.Source + "; " + s.Flag + " supplies it"
}
