// Package lease keeps the job of gangctl shell alive for just as long as gangctl is in touch with it.
//
// The job's own command is a watchdog, which ends when a file in the task's folder isn't written for a
// while. Gangctl writes that file through an exec session of its own, beside the user's. Both scripts need
// only /bin/sh and sleep, so that they also run in an image without gangctl.
package lease

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/internal/gate"
)

// StatusExpired is the job's exit code when nobody renews the lease. It is that of a command that a hangup killed.
const StatusExpired = 129

// The scripts have no "${", which Nomad would interpolate.
const (
	aliveFile = `"$NOMAD_TASK_DIR"/.gangctl-shell-alive`
	// leftFile has the shell's exit code once the user has left.
	leftFile = `"$NOMAD_TASK_DIR"/.gangctl-shell-left`

	// watchdogScript takes the timeout in seconds, and the exit code for its expiry.
	watchdogScript = `trap 'exit 143' HUP INT TERM; ` +
		`[ "0$` + gate.EnvAttempt + `" -le 1 ] || { echo "a shell is never restarted" >&2; exit $2; }; ` +
		`silent=0; while [ $silent -lt $1 ]; do sleep 1; ` +
		`if [ -s ` + leftFile + ` ]; then read code <` + leftFile + `; exit $code; fi; ` +
		`if [ -s ` + aliveFile + ` ]; then : >` + aliveFile + `; silent=0; else silent=$((silent + 1)); fi; ` +
		`done; echo "gangctl shell has not been in touch for $1 s" >&2; exit $2`
	// renewScript answers each line of its input with one.
	renewScript   = `while read line; do echo >` + aliveFile + ` || exit; echo; done`
	releaseScript = `echo $1 >` + leftFile
)

// ErrLost says that the job hasn't answered for the whole timeout, so that its watchdog ends it.
var ErrLost = errors.New("the connection to the job is lost")

// ErrDenied is to be wrapped by an Exec's error if trying again can't help.
var ErrDenied = errors.New("permission denied")

// Watchdog returns the job's command. The timeout is rounded up to seconds.
func Watchdog(timeout time.Duration) []string {
	return script(watchdogScript, int((timeout+time.Second-1)/time.Second), StatusExpired)
}

// WatchdogFile is Watchdog as the text of a script, and its arguments.
func WatchdogFile(timeout time.Duration) (text string, args []string) {
	return "#!/bin/sh\n" + watchdogScript + "\n", Watchdog(timeout)[len(script("")):]
}

// IsWatchdog reports whether a word of a job's command is the script of Watchdog.
func IsWatchdog(word string) bool { return strings.Contains(word, "[ -s "+aliveFile+" ]") }

func script(text string, args ...int) []string {
	command := []string{"/bin/sh", "-c", text, "gangctl-shell"}
	for _, arg := range args {
		command = append(command, strconv.Itoa(arg))
	}
	return command
}

// Exec runs a command in the job's task, and fails unless it exits with 0. It must return when ctx ends.
type Exec func(ctx context.Context, command []string, in io.Reader, out io.Writer) error

// Hold calls use once the job has answered, and renews the lease until use returns. If the job stops
// answering, it ends the context of use, and returns ErrLost.
func Hold(ctx context.Context, exec Exec, timeout time.Duration, use func(context.Context) error) error {
	const renewalsPerTimeout = 10
	interval := min(timeout/renewalsPerTimeout, 5*time.Second)
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	var lastFailure atomic.Pointer[error]
	silence := time.AfterFunc(timeout, func() {
		if failure := lastFailure.Load(); failure != nil {
			end(fmt.Errorf("%w: %w", ErrLost, *failure))
		}
		end(ErrLost)
	})
	defer silence.Stop()
	answered := make(chan struct{}, 1)
	onAnswer := writerFunc(func() {
		lastFailure.Store(nil)
		silence.Reset(timeout)
		select {
		case answered <- struct{}{}:
		default:
		}
	})
	go func() {
		for again := true; again; again = backoff.Sleep(ctx, min(interval, time.Second)) {
			err := renew(ctx, exec, interval, onAnswer)
			if errors.Is(err, ErrDenied) {
				end(err)
			} else if err != nil {
				lastFailure.Store(&err)
			}
		}
	}()

	select {
	case <-answered:
		if err := use(ctx); err == nil || ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// renew sends a line at each interval, until its session breaks.
func renew(ctx context.Context, exec Exec, interval time.Duration, answers io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in, lines := io.Pipe()
	defer in.Close()
	go func() {
		defer lines.Close()
		for again := true; again; again = backoff.Sleep(ctx, interval) {
			_, _ = io.WriteString(lines, "\n") // It fails only once the session has ended.
		}
	}()
	return exec(ctx, script(renewScript), in, answers)
}

// Release makes the job end within a second, with an exit code.
func Release(ctx context.Context, exec Exec, code int) error {
	return exec(ctx, script(releaseScript, code), strings.NewReader(""), io.Discard)
}

// writerFunc is called for each write.
type writerFunc func()

func (f writerFunc) Write(data []byte) (int, error) {
	f()
	return len(data), nil
}
