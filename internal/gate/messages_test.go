package gate

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachMessageIsReadOnceAndInOrder(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	inbox := NewInbox(dir, now)
	assert.Empty(t, inbox.Messages())
	require.NoError(t, LeaveMessage(dir, "for an earlier task", now.Add(-time.Second)))
	require.NoError(t, LeaveMessage(dir, "second", now.Add(2*time.Second)))
	require.NoError(t, LeaveMessage(dir, "first", now.Add(time.Second)))
	require.NoError(t, MarkReleased(dir))
	assert.Equal(t, []string{"first", "second"}, inbox.Messages())
	assert.Empty(t, inbox.Messages())
	assert.ErrorContains(t, LeaveMessage(dir, strings.Repeat("x", MaxMessage+1), now), "the limit is 1024")
}
