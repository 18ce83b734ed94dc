// Package docs lets the program quote its manual, so that the two cannot differ.
package docs

import _ "embed" // For the page below.

// Reasons is the text of reasons.md.
//
//go:embed reasons.md
var Reasons string
