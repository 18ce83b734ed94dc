package cli

import (
	"github.com/spf13/cobra"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
)

// result is what a command found. Its JSON names are the form for programs.
type result interface{ Write(*display.Page) }

type output struct{ format *choice }

func addOutput(cmd *cobra.Command) output {
	return output{addChoice(cmd, "output", "o", "output format", "table", "json", "yaml")}
}

func (o output) print(cmd *cobra.Command, r result) error {
	switch o.format.value {
	case "json":
		return display.JSON(cmd.OutOrStdout(), r)
	case "yaml":
		return display.YAML(cmd.OutOrStdout(), r)
	}
	var page display.Page
	r.Write(&page)
	return page.Flush(cmd.OutOrStdout())
}

// warn goes to standard error, so that the output stays fit for a pipe.
func warn(cmd *cobra.Command, format string, args ...any) {
	var page display.Page
	page.Linef("gpol-reaper: warning: "+format, args...)
	_ = page.Flush(cmd.ErrOrStderr())
}
