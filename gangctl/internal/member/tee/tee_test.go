package tee

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space") }

func TestAFullDiskIsReportedOnce(t *testing.T) {
	var warnings strings.Builder
	writer := &bestEffortWriter{file: fullDisk{}, warnings: &warnings}
	for range 2 {
		_, err := writer.Write([]byte("x"))
		require.NoError(t, err)
	}
	assert.Equal(t, "gangctl: the output file is incomplete: no space\n", warnings.String())
}
