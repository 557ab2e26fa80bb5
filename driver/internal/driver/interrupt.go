package driver

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"caravan/driver/internal/proc"
	"caravan/driver/internal/state"
)

// Nomad doesn't interrupt the download of an artifact when its allocation is stopped, so that keeps
// its GPUs for as long as the download takes. The controller then runs a task that ends it.

// downloadCommand is the argument with which a Nomad agent runs itself to fetch one artifact.
const downloadCommand = "artifact-isolation"

// interruptDownloads is the whole of such a task. Nomad starts a task's further artifacts as the
// first ones fail, so it goes on until none has come for a while.
func (d *Driver) interruptDownloads(t *task) {
	const quiet = time.Second
	allocDir := filepath.Join(filepath.Dir(t.Nomad.GetAllocDir()), t.Config.Interrupt)
	ended := map[int]bool{}
	for last := time.Now(); time.Since(last) < quiet && !t.ended(); time.Sleep(quiet / 10) {
		table := proc.List()
		for _, p := range table {
			if ended[p.PID] || !downloadsInto(p.PID, allocDir) {
				continue
			}
			// A download may run a program, such as git. One that has ended meanwhile needs no signal.
			for _, doomed := range append(table.Family(p.PID), p) {
				_ = syscall.Kill(doomed.PID, syscall.SIGKILL)
			}
			ended[p.PID], last = true, time.Now()
		}
	}
	d.emit(t, fmt.Sprintf("Interrupted %d downloads of allocation %.8s", len(ended), t.Config.Interrupt))
	d.finishWaiting(t, state.Exit{})
}

// downloadsInto reports whether a process fetches an artifact for a task of an allocation. Nomad
// gives it that task's folder for temporary files.
func downloadsInto(pid int, allocDir string) bool {
	read := func(file string) []string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // It may have ended, or be another user's.
		return strings.Split(string(text), "\x00")
	}
	if argv := read("cmdline"); len(argv) < 2 || argv[1] != downloadCommand {
		return false
	}
	return slices.ContainsFunc(read("environ"), func(entry string) bool { return strings.HasPrefix(entry, "TMPDIR="+allocDir+"/") })
}
