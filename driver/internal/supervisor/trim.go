package supervisor

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// trimDelay spares a short task the cost of trim, and keeps it out of the way of a gang's start.
const trimDelay = time.Second

// trim makes a supervisor small for the rest of its life. It turns on the garbage collector, which is
// off during the start, and unmaps the pages of the program's file that starting up touched. Most belong
// to the plugin, and a supervisor never needs them again; the kernel maps back those that it does.
func trim() {
	debug.SetGCPercent(25)
	debug.FreeOSMemory()
	maps, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	readOnlyFile := false
	for line := range strings.Lines(string(maps)) {
		fields := strings.Fields(line)
		switch {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			readOnlyFile = err == nil && fields[1][1] == '-' && fields[4] != "0"
		// Anonymous pages are those that the dynamic linker has changed, and must stay.
		case readOnlyFile && len(fields) > 1 && fields[0] == "Anonymous:" && fields[1] == "0":
			unmap(start, end)
		}
	}
}

// unmap also cuts the mapping into pieces, by giving every other one a different hint. Recent
// kernels map up to 2 MiB of a file for one page fault, but never past the end of a mapping.
func unmap(start, end uintptr) {
	const piece = 64 << 10
	for at := start; at < end; at += 2 * piece {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, at, min(piece, end-at), unix.MADV_RANDOM)
	}
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
}
