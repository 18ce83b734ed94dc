// Package display writes to a terminal. Names and messages come from anyone who
// can create an object or a file, so none reaches it with a control character.
package display

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Line puts text on one line, and spells out what a terminal would act on or hide.
func Line(text string) string {
	var line strings.Builder
	for _, r := range strings.Join(strings.Fields(text), " ") {
		if unicode.IsPrint(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return line.String()
}

// Lines keeps the layout of a text, and spells out what a terminal would act on or hide.
func Lines(text string) string {
	var lines strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsPrint(r) {
			lines.WriteRune(r)
		} else {
			lines.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return lines.String()
}

// Page collects text for people. Its zero value is ready to use.
type Page struct{ text bytes.Buffer }

// Linef adds one line. Only the format's own indentation survives.
func (p *Page) Linef(format string, args ...any) {
	rest := strings.TrimLeft(format, " ")
	p.text.WriteString(format[:len(format)-len(rest)] + Line(fmt.Sprintf(rest, args...)) + "\n")
}

// Gap ends a paragraph, if there is one.
func (p *Page) Gap() {
	if p.text.Len() > 0 && !bytes.HasSuffix(p.text.Bytes(), []byte("\n\n")) {
		p.text.WriteByte('\n')
	}
}

// Table adds rows with their columns aligned.
func (p *Page) Table(indent string, rows [][]string) {
	var table strings.Builder
	aligned := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Line(cell)
		}
		_, _ = io.WriteString(aligned, indent+strings.Join(cells, "\t")+"\n")
	}
	_ = aligned.Flush()
	for line := range strings.Lines(table.String()) {
		p.text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

// Flush writes the page and empties it.
func (p *Page) Flush(w io.Writer) error {
	_, err := p.text.WriteTo(w)
	return err
}

// Count returns "1 policy" or "2 policies".
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}
