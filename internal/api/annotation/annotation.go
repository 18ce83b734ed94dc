// Package annotation reads gpol-reaper's annotations.
package annotation

import "strings"

// Key is the annotation that overrides the holds.
const Key = "gpol-reaper.io/cleanup"

// Cleanup is the annotation's meaning.
type Cleanup uint8

// The meanings.
const (
	Unset Cleanup = iota
	Auto
	Confirm
	Off
	// Misspelt acts as Confirm, and is reported.
	Misspelt
)

// OfPolicy reads it from a policy's annotations.
func OfPolicy(annotations map[string]string) Cleanup {
	if annotations[Key] == "auto" {
		return Auto
	}
	return OfObject(annotations)
}

// OfObject reads it from a trigger or a downstream. Whoever edits those may ask
// for more care but not for less, so "auto" is not valid there.
func OfObject(annotations map[string]string) Cleanup {
	switch value, set := annotations[Key]; {
	case !set:
		for key := range annotations {
			if strings.EqualFold(key, Key) {
				return Misspelt
			}
		}
		return Unset
	case value == "off":
		return Off
	case value == "confirm":
		return Confirm
	default:
		return Misspelt
	}
}
