package report

import (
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
