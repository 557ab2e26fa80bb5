package submit

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// isLiteral reports whether text comes through a task's config or environment unchanged. Nomad's
// client evaluates ${ and %{ there, JSON holds only UTF-8, and HCL normalises Unicode and drops
// a byte order mark.
func isLiteral(text string) bool {
	return isNormalUTF8(text) && !strings.Contains(text, "${") && !strings.Contains(text, "%{")
}

func isNormalUTF8(text string) bool {
	return utf8.ValidString(text) && norm.NFC.IsNormalString(text) && !strings.HasPrefix(text, "\ufeff")
}

var plainWord = regexp.MustCompile(`^[a-zA-Z0-9_./:,+@=-]+$`)

// quote returns a word of the POSIX shell that stands for text, and is literal.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	var word strings.Builder
	word.WriteByte('\'')
	escaping, mustEscape := false, !isNormalUTF8(text)
	for i := range len(text) {
		c := text[i]
		if escape := mustEscape && c >= utf8.RuneSelf; escape != escaping {
			escaping = escape
			word.WriteString(map[bool]string{true: `'"$(printf '`, false: `')"'`}[escape])
		}
		switch {
		case escaping:
			fmt.Fprintf(&word, `\%o`, c)
		case c == '\'':
			word.WriteString(`'\''`)
		case c == '{' && i > 0 && (text[i-1] == '$' || text[i-1] == '%'):
			word.WriteString(`''{`)
		default:
			word.WriteByte(c)
		}
	}
	if escaping {
		return word.String() + `')"`
	}
	return word.String() + "'"
}

func quoteAll(texts []string) []string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = quote(text)
	}
	return words
}
