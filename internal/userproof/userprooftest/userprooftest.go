// Package userprooftest makes keys for tests.
package userprooftest

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/internal/userproof"
)

// NewKey returns a new key, and the path of a file that has it.
func NewKey(t testing.TB) (userproof.Key, string) {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text, path := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), filepath.Join(t.TempDir(), "key.pem")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	key, err := userproof.ParseKey(text)
	require.NoError(t, err)
	return key, path
}
