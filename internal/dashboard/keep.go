package dashboard

import (
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// usualNamespace is where the commands look for gpol-reaper unless they are told otherwise.
const usualNamespace = "gpol-reaper"

// keepRow is a request to keep one object.
type keepRow struct {
	v1alpha1.Keep
	// Undo is the command that takes the request back.
	Undo string `json:"undo"`
}

func (r request) keepCommand(object v1alpha1.ObjectRef, flags ...string) string {
	if r.namespace != usualNamespace {
		flags = append(flags, "--reaper-namespace", r.namespace)
	}
	return shell(slices.Concat([]string{"gpol-reaper", "keep"}, target(object), flags)...)
}
