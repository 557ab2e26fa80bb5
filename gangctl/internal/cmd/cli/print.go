package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// Printable replaces control characters with spaces. Text from a job or a server then stays on one
// line, and can't send commands to the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// LinePrinter returns a function that prints a message to w as one Printable line.
func LinePrinter(w io.Writer) func(message string) {
	return func(message string) { fmt.Fprintln(w, Printable(message)) }
}

// printableLines is like Printable, but keeps line breaks.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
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
