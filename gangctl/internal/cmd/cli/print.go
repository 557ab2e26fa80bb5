package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"caravan/gangctl/internal/report"
)

// LinePrinter returns a function that prints a message to w as one Printable line.
func LinePrinter(w io.Writer) func(message string) {
	return func(message string) { fmt.Fprintln(w, report.Printable(message)) }
}

// printableLines is like Printable, but keeps line breaks.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = report.Printable(line)
	}
	return strings.Join(lines, "\n")
}

// PrintJSON prints a value as the flag -json does.
func PrintJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
