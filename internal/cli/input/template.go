package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// These only word an error that has already happened. Real policies have {{ in their strings, so it is no fault by itself.
var (
	// helmAction uses what Helm gives a template.
	helmAction = regexp.MustCompile(`\{\{[^{}\n]*\.(Values|Release|Chart|Capabilities|Files)\b|\{\{-? *include\b`)
	// templateLine has that, or a {{ that no quote or comment comes before.
	templateLine = regexp.MustCompile(`(?m)^[^"'#\n]*\{\{|` + helmAction.String())
)

const unrendered = "looks like an unrendered Helm template: render it first, with `helm template`"

// explainText names the likely cause of err, with which reading the text failed.
func explainText(text string, err error) error {
	at := templateLine.FindStringIndex(text)
	if at == nil {
		return err
	}
	return fmt.Errorf("line %d has {{ and %s (%w)", 1+strings.Count(text[:at[0]], "\n"), unrendered, err)
}

// explain does the same for a template that was valid YAML, and failed as a policy.
func (p Policy) explain(err error) error {
	data, _ := json.Marshal(p.Object.Object)
	if err == nil || !helmAction.Match(data) && !strings.Contains(p.Object.GetName(), "{{") {
		return err
	}
	return errors.Join(err, errors.New("it has {{ and "+unrendered))
}
