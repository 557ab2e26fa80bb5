package history

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARunThatIsPastTheRetentionIsNotMissing(t *testing.T) {
	s := open(t, Options{Path: filepath.Join(t.TempDir(), "history.db")})
	pruned, stored := jobBatch("pruned", "alice", 0, 1), jobBatch("stored", "alice", 2, 3)
	write(t, s, pruned, stored)
	_, err := s.Prune(t.Context(), at(2))
	require.NoError(t, err)

	missing, err := s.Missing(t.Context(), map[string]time.Time{pruned.Runs[0].ID: at(1), stored.Runs[0].ID: at(3), "lost": at(3)})
	require.NoError(t, err)
	assert.Equal(t, map[string]time.Time{"lost": at(3)}, missing)
}
