package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASecretIsTheSameHoweverItWasSaved(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	for _, saved := range []string{"a ü", "a ü\n", "\na ü\r\n\r\n", "\ufeffa ü\r\n", "\xff\xfea\x00 \x00\xfc\x00\r\x00\n\x00"} {
		require.NoError(t, os.WriteFile(file, []byte(saved), 0o600))
		secret, err := ReadSecret(file)
		require.NoError(t, err)
		assert.Equal(t, "a ü", secret, "%q", saved)
	}
	_, err := ReadSecret("/dev/zero")
	assert.ErrorContains(t, err, "more than 64 KiB")
}
