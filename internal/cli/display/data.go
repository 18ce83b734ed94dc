package display

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// JSON writes a value, with escapes for the control characters that JSON itself lets through.
func JSON(w io.Writer, value any) error {
	text, err := encode(value)
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}

// YAML writes a value under its JSON names.
func YAML(w io.Writer, value any) error {
	text, err := encode(value)
	if err != nil {
		return err
	}
	data, err := yaml.JSONToYAML([]byte(text))
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

func encode(value any) (string, error) {
	var plain, escaped strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsPrint(r) || utf16.RuneLen(r) > 1 {
			escaped.WriteRune(r)
		} else {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		}
	}
	return escaped.String(), nil
}
