// Package files reads the inputs of a simulation, and keeps its outputs from overwriting them.
package files

import (
	"fmt"
	"io"
	"os"
)

const maxBytes = 512 << 20

// Read returns the bytes of a file, unless it is too large.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tooLarge := fmt.Errorf("%s: larger than the limit of %d MiB", path, maxBytes>>20)
	if info, err := file.Stat(); err == nil && info.Size() > maxBytes {
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(data) > maxBytes {
		return nil, tooLarge
	}
	return data, err
}
