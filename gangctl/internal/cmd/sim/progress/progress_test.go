package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyLongRunsOnTerminalsShowABar(t *testing.T) {
	var out strings.Builder
	none := New(&out)
	none.Set("fgd", 0.5)
	none.Close()

	synctest.Test(t, func(t *testing.T) {
		bar := &Bar{out: &out, next: time.Now().Add(showAfter)}
		bar.Set("fgd", 0.1)
		require.Empty(t, out.String())

		time.Sleep(showAfter)
		bar.Set("fgd", 0.5)
		bar.Set("fgd", 0.6)
		bar.Close()
		require.Equal(t, "\r[===============               ]  50% fgd\x1b[K\r\x1b[K", out.String())
	})
}
