package display

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// Progress returns a function that shows the current step on one line, if w is a
// terminal. An empty step clears the line.
func Progress(w io.Writer) func(step string) {
	if f, ok := w.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) || os.Getenv("TERM") == "dumb" {
		return func(string) {}
	}
	return func(step string) {
		if step != "" {
			step = Line(step) + "..."
		}
		_, _ = fmt.Fprint(w, "\r\x1b[K", step)
	}
}
