//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"caravan/e2e/harness"
)

// memberScript writes down its start, waits for a lock, and ends by writing down its end. So members
// need no polling while they run, and the benchmark asks no scheduler anything while it is timed.
const memberScript = `date +%%s%%N >>%[1]s/starts
exec flock --shared %[1]s/lock date +%%s%%N >>%[1]s/ends
`

// members are the commands of one job. They run until end is called.
type members struct {
	b    *testing.B
	dir  string
	lock *os.File
}

func newMembers(b *testing.B) *members {
	dir := harness.TempDir(b)
	require.NoError(b, os.WriteFile(filepath.Join(dir, "member.sh"), fmt.Appendf(nil, memberScript, dir), 0o644))
	lock, err := os.Create(filepath.Join(dir, "lock"))
	require.NoError(b, err)
	require.NoError(b, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	return &members{b, dir, lock}
}

// command is what each member runs.
func (m *members) command() []string { return []string{"/bin/sh", filepath.Join(m.dir, "member.sh")} }

// waitStarted waits until all have started, and returns when each did, in order.
func (m *members) waitStarted() []time.Time { return m.waitTimes("starts") }

// end lets all exit at once, and returns when the last did.
func (m *members) end() time.Time {
	require.NoError(m.b, m.lock.Close())
	return m.waitTimes("ends")[gangSize-1]
}

func (m *members) waitTimes(file string) (times []time.Time) {
	var lines []string
	harness.Poll(m.b, "the members' "+file, func() error {
		data, err := os.ReadFile(filepath.Join(m.dir, file))
		if lines = strings.Fields(string(data)); err == nil && len(lines) != gangSize {
			return fmt.Errorf("%d of %d are there", len(lines), gangSize)
		}
		return err
	})
	for _, line := range lines {
		times = append(times, time.Unix(0, int64(number(m.b, line))))
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}
