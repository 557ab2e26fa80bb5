package progress

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyLongRunsOnTerminalsShowABar(t *testing.T) {
	var out strings.Builder
	none := New(&out)
	none.Set("fgd", 0.5)
	none.Close()

	now := time.Unix(0, 0)
	bar := &Bar{out: &out, now: func() time.Time { return now }, next: now.Add(quiet)}
	bar.Set("fgd", 0.1)
	require.Empty(t, out.String())

	now = now.Add(quiet)
	bar.Set("fgd", 0.5)
	bar.Set("fgd", 0.6)
	bar.Close()
	require.Equal(t, "\r[===============               ]  50% fgd\x1b[K\r\x1b[K", out.String())
}
