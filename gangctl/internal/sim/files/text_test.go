package files

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func TestTextReadsEveryEncodingWhereverItsFirstAccentIs(t *testing.T) {
	encodings := map[string]encoding.Encoding{
		"UTF-8":             unicode.UTF8,
		"UTF-8 with a mark": unicode.UTF8BOM,
		"UTF-16LE":          unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":          unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"Windows-1252":      charmap.Windows1252,
	}
	// Decoders work in blocks, so the text is shifted across the ends of some.
	for _, plain := range []int{0, 1, 2, 127, 1023, 1024, 4093, 4094, 4095, 4096, 100_000} {
		want := strings.Repeat("x", plain) + strings.Repeat("été;96\u00a0000;1’000 €\n", 300) + "café"
		for name, e := range encodings {
			data, err := e.NewEncoder().Bytes([]byte(want))
			require.NoError(t, err)
			got, err := Text(data)
			require.NoError(t, err)
			assert.Equal(t, want, string(got), "%s after %d plain bytes", name, plain)
		}
	}
}

func TestTextEndsEveryLineWithALineFeed(t *testing.T) {
	for data, want := range map[string]string{
		"":                          "",
		"é":                         "é",
		"\xe9":                      "é",
		"a\n\n名前\n":                 "a\n\n名前\n",
		"a\r\n\r\nb\r\n":            "a\n\nb\n",
		"a\r\rb\r":                  "a\n\nb\n",
		"a\r\r\nb\r\r\n":            "a\nb\n",
		"a\rb\r\nc\n":               "a\nb\nc\n",
		"a\r\n\x1a":                 "a\n",
		"\xff\xfea\x00\r\x00\n\x00": "a\n",
		"\xef\xbb\xbfa\r\n":         "a\n",
	} {
		got, err := Text([]byte(data))
		require.NoError(t, err, "%q", data)
		assert.Equal(t, want, string(got), "%q", data)
	}
}

func TestTextRefusesWhatIsNotText(t *testing.T) {
	for name, data := range map[string]string{
		"a workbook":            "PK\x03\x04\x14\x00\x06\x00",
		"UTF-16 without a mark": "a\x00,\x00b\x00",
		"UTF-32":                "\xff\xfe\x00\x00a\x00\x00\x00",
	} {
		_, err := Text([]byte(data))
		assert.ErrorContains(t, err, "not a text file", name)
	}
}
