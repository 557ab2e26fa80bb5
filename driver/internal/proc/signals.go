package proc

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// SignalSet has a bit for each signal, as the kernel's masks do.
type SignalSet uint64

// Has reports whether a signal is in the set.
func (s SignalSet) Has(signal syscall.Signal) bool { return s>>(signal-1)&1 != 0 }

// Signals is what a process does with signals.
type Signals struct {
	// Caught has those for which it has a handler.
	Caught SignalSet
	// Blocked has those that each of its threads either blocks or waits for.
	Blocked SignalSet
	// Awaited has those for which some thread is in sigwait. It is empty for a process that the
	// caller has no right to trace.
	Awaited SignalSet
}

// ReadSignals returns the zero value for a process that has ended.
func ReadSignals(pid int) Signals {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	var signals Signals
	first := true
	for _, thread := range threads {
		// The kernel unblocks what a thread waits for, so its status alone doesn't tell.
		awaited := awaitedBy(thread)
		status, err := os.ReadFile(thread + "/status")
		if err != nil {
			continue
		}
		awaited |= awaitedBy(thread)
		blocked := maskIn(string(status), "SigBlk") | awaited
		if !first {
			blocked &= signals.Blocked
		}
		signals = Signals{Caught: signals.Caught | maskIn(string(status), "SigCgt"), Blocked: blocked, Awaited: signals.Awaited | awaited}
		first = false
	}
	return signals
}

func maskIn(status, key string) SignalSet {
	_, rest, _ := strings.Cut(status, "\n"+key+":\t")
	digits, _, _ := strings.Cut(rest, "\n")
	mask, _ := strconv.ParseUint(digits, 16, 64)
	return SignalSet(mask)
}

// awaitedBy reads the set that a thread has passed to sigwait, if that is what it is doing.
func awaitedBy(thread string) SignalSet {
	call, _ := os.ReadFile(thread + "/syscall")
	var number, address int64
	if _, err := fmt.Sscanf(string(call), "%d 0x%x", &number, &address); err != nil || number != unix.SYS_RT_SIGTIMEDWAIT {
		return 0
	}
	memory, err := os.Open(thread + "/mem")
	if err != nil {
		return 0
	}
	defer memory.Close()
	var set [8]byte
	if _, err := memory.ReadAt(set[:], address); err != nil {
		return 0
	}
	return SignalSet(binary.NativeEndian.Uint64(set[:]))
}

// Argv returns a process's command line, or nothing if it has ended.
func Argv(pid int) []string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.FieldsFunc(string(line), func(r rune) bool { return r == 0 })
}
