package dashboard

import (
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// keepRow is a request to keep one object.
type keepRow struct {
	v1alpha1.Keep
	// Undo is the command that takes the request back.
	Undo string `json:"undo"`
}
