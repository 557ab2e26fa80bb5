package slurmjob

import (
	"bytes"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomText(size int) string {
	text := make([]byte, size)
	_, _ = rand.Read(text) // It never fails.
	return string(text)
}

func TestOnlyTheKeyOpensWhatWasSealed(t *testing.T) {
	key := bytes.Repeat([]byte{1}, 32)
	private := Private{Env: []string{"SECRET=hunter2", "BYTES=\xff${x}"}, Script: randomText(200 << 10), Args: []string{"", "a b"}}
	variables, err := private.Seal(key)
	require.NoError(t, err)
	assert.Len(t, variables, 3)
	getenv := func(name string) string { return variables[name] }

	opened, err := Open(getenv, key)
	require.NoError(t, err)
	assert.Equal(t, private, opened)
	_, err = Open(getenv, bytes.Repeat([]byte{2}, 32))
	assert.ErrorContains(t, err, "sealed for another job")

	variables[EnvSealedPrefix+"0"] = strings.Replace(variables[EnvSealedPrefix+"0"], "v1:", "v2:", 1)
	_, err = Open(getenv, key)
	assert.ErrorContains(t, err, "upgrade it")
}

func TestTooMuchIsRefused(t *testing.T) {
	_, err := Private{Script: randomText(MaxSealed)}.Seal(make([]byte, 32))
	assert.ErrorContains(t, err, "the limit is 512 KiB")
}
