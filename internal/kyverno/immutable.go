package kyverno

import "regexp"

var (
	// The API server's answer to an update that is not valid, and the start of each of its causes.
	invalid    = regexp.MustCompile(`(?s)(\w+)(?:\.[\w.-]+)? "([^"]+)" is invalid: (.*)`)
	fieldError = regexp.MustCompile(`: (Invalid value|Forbidden|Required value|Unsupported value|Duplicate value|Too long|Too many|Too short|Not found|Internal error)\b`)
	unchanging = regexp.MustCompile(`(?i)cannot change roleRef|\b(is|are) immutable|may not change|updates to \w+ spec for fields other than`)
)

// Object names one without its namespace, as the API server's errors do.
type Object struct{ Kind, Name string }

// immutableIn returns the object that an update failed on, if all that is wrong with that update is a change to an immutable field.
func immutableIn(message string) Object {
	found := invalid.FindStringSubmatch(message)
	if found == nil {
		return Object{}
	}
	// What comes before the first cause is its field.
	causes := fieldError.Split(found[3], -1)[1:]
	for _, cause := range causes {
		if !unchanging.MatchString(cause) {
			return Object{}
		}
	}
	if len(causes) == 0 {
		return Object{}
	}
	return Object{found[1], found[2]}
}
