package handlers

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/driver/internal/proc"
)

// maxScript is how many bytes of a shell's script are read.
const maxScript = 1 << 20

var (
	shells = []string{"sh", "ash", "dash", "bash", "ksh", "zsh"}
	// scriptFiles are the descriptors under which those shells keep their script open.
	scriptFiles = []int{10, 11, 255}

	comment = regexp.MustCompile(`(?m)^\s*#.*$`)
	// trapCommand matches a trap's action, and captures the signals that follow it.
	trapCommand = regexp.MustCompile(`\btrap\s+(?:--\s+)?(?:'[^']*'|"(?:[^"\\]|\\[\s\S])*"|[^\s'";])+((?:[ \t]+\w+)+)`)
	killCommand = regexp.MustCompile(`\b(?:kill|pkill|killall)\b`)
)

// shellStance has to look at the script, since a shell also catches signals that it has no trap
// for, only to die of them: SIGINT always, and all others if it is bash with a trap on EXIT.
func shellStance(pid int, argv []string, caught proc.SignalSet, signal syscall.Signal) stance {
	if !caught.Has(signal) {
		return unwilling
	}
	script := comment.ReplaceAllString(strings.Join(argv, "\n")+"\n"+readScript(pid), "")
	doubtful := signal == syscall.SIGINT || hasAll(caught)
	switch {
	case doubtful && !hasTrap(script, signal):
		return unwilling
	case doubtful, killCommand.MatchString(script):
		return lastResort
	}
	return traps
}

func hasTrap(script string, signal syscall.Signal) bool {
	name := unix.SignalName(signal)
	spellings := []string{name, strings.TrimPrefix(name, "SIG"), strconv.Itoa(int(signal))}
	for _, match := range trapCommand.FindAllStringSubmatch(script, -1) {
		for word := range strings.FieldsSeq(strings.ToUpper(match[1])) {
			if slices.Contains(spellings, word) {
				return true
			}
		}
	}
	return false
}

// readScript returns "" for a shell that has no script file.
func readScript(pid int) string {
	var text strings.Builder
	for _, fd := range scriptFiles {
		appendRegular(&text, fmt.Sprintf("/proc/%d/fd/%d", pid, fd))
	}
	return text.String()
}

// appendRegular opens nothing but a regular file: opening a pipe or a device has effects.
func appendRegular(text io.Writer, path string) {
	handle, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	if file, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", handle.Fd())); err == nil {
		_, _ = io.CopyN(text, file, min(info.Size(), maxScript))
		_ = file.Close()
	}
}
