package files

import (
	"errors"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// notUTF8 is the set of the bytes that are no part of a UTF-8 character.
var notUTF8 = runes.Predicate(func(r rune) bool { return r == utf8.RuneError })

// Text returns a file's content as UTF-8, with "\n" at the end of each line. The file may be in UTF-8,
// in Windows-1252, or in UTF-16 with a byte order mark.
func Text(data []byte) ([]byte, error) {
	// transform.Bytes would not do: runes.If can split a character if it is given more than 4 KiB at once.
	text, _, err := transform.String(unicode.BOMOverride(runes.If(notUTF8, charmap.Windows1252.NewDecoder(), nil)), string(data))
	if err != nil {
		return nil, err
	}
	if strings.Contains(text, "\x00") {
		return nil, errors.New("not a text file; save it as text, such as CSV, in UTF-8")
	}
	for _, lineEnd := range []string{"\r\r\n", "\r\n", "\r"} {
		text = strings.ReplaceAll(text, lineEnd, "\n")
	}
	// DOS marks the end of a file with Ctrl-Z.
	return []byte(strings.TrimSuffix(text, "\x1a")), nil
}
