package config

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadSecret returns the text of a file with a key or a password, without the byte order mark and the line ends
// that editors and shells add.
func ReadSecret(path string) (string, error) {
	const mostBytes = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), mostBytes+1))
	if len(text) > mostBytes {
		return "", fmt.Errorf("%s has more than 64 KiB, which no secret has", path)
	}
	return strings.Trim(string(text), "\r\n"), err
}
