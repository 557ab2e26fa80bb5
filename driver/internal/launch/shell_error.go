package launch

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"
)

// The exit codes with which a shell says that it couldn't execute a command, or find it.
const cannotExecute, notFound = 126, 127

// collectorLag is how long Nomad's log collector may take to write what a task has printed.
const collectorLag = time.Second

// shellError matches what shells, env, the loader and gangctl say then. No other output is quoted, since
// reading a task's events doesn't take the right to read its logs.
var shellError = regexp.MustCompile(`(?i): (command )?not found$|: (no such file or directory|permission denied|exec format error|is a directory)$|` +
	`: (cannot execute|bad interpreter)|: cd: can't cd to |: executable file not found|: error while loading shared libraries`)

// ShellError returns the error with which the task's own shell failed to run a command, or "" if the exit
// code or the end of the task's log says otherwise.
func (t Task) ShellError(exitCode int) string {
	if path := t.Nomad.GetStderrPath(); exitCode != cannotExecute && exitCode != notFound || path == "" || path == os.DevNull {
		return ""
	}
	for deadline := time.Now().Add(collectorLag); ; time.Sleep(collectorLag / 20) {
		if line := t.lastErrorLine(); shellError.MatchString(line) {
			return printableEnd(line)
		}
		if time.Now().After(deadline) {
			return ""
		}
	}
}

// lastErrorLine reads from a folder that tasks can write to, so it follows no link out of it.
func (t Task) lastErrorLine() string {
	dir, err := os.OpenRoot(t.SharedDir())
	if err != nil {
		return ""
	}
	defer dir.Close()
	// Nomad numbers a task's log files, and removes the oldest.
	prefix, latest := t.Nomad.GetName()+".stderr.", 0
	logs, err := dir.OpenFile("logs", os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return ""
	}
	defer logs.Close()
	files, _ := logs.Readdirnames(0)
	for _, name := range files {
		if suffix, found := strings.CutPrefix(name, prefix); found {
			number, _ := strconv.Atoi(suffix)
			latest = max(latest, number)
		}
	}
	file, err := dir.OpenFile(filepath.Join("logs", prefix+strconv.Itoa(latest)), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	end := make([]byte, min(info.Size(), 4096))
	n, _ := file.ReadAt(end, info.Size()-int64(len(end))) // What was read is all that there is to quote.
	text := strings.TrimSpace(string(end[:n]))
	return text[strings.LastIndexAny(text, "\r\n")+1:]
}

// printableEnd returns the end of a line as valid text without control characters.
func printableEnd(line string) string {
	const most = 300
	letters := slices.DeleteFunc([]rune(line), unicode.IsControl)
	return string(letters[max(len(letters)-most, 0):])
}
