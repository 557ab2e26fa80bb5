package lease

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// task runs commands as a job's task would, with a folder of its own.
type task struct{ env []string }

func newTask(t *testing.T, attempt int) task {
	return task{append(os.Environ(), "NOMAD_TASK_DIR="+t.TempDir(), fmt.Sprint("GANG_ATTEMPT=", attempt))}
}

func (k task) command(ctx context.Context, words []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env = k.env
	return cmd
}

func (k task) exec(ctx context.Context, words []string, in io.Reader, out io.Writer) error {
	cmd := k.command(ctx, words)
	cmd.Stdin, cmd.Stdout = in, out
	return cmd.Run()
}

func TestTheWatchdogEndsWithoutRenewal(t *testing.T) {
	t.Parallel()
	for attempt, want := range map[int]string{1: "not been in touch for 1 s", 2: "never restarted"} {
		cmd := newTask(t, attempt).command(t.Context(), Watchdog(time.Millisecond))
		out, _ := cmd.CombinedOutput()
		assert.Contains(t, string(out), want)
		assert.Equal(t, StatusExpired, cmd.ProcessState.ExitCode())
	}
	assert.NotContains(t, strings.Join(Watchdog(time.Second), " "), "${")
}

func TestTheWatchdogEndsAsTheUserLeaves(t *testing.T) {
	t.Parallel()
	k := newTask(t, 1)
	cmd := k.command(t.Context(), Watchdog(time.Hour))
	require.NoError(t, cmd.Start())
	require.NoError(t, Hold(t.Context(), k.exec, time.Hour, func(ctx context.Context) error { return Release(ctx, k.exec, 7) }))
	require.EqualError(t, cmd.Wait(), "exit status 7")
}

// echo answers lines until a time, and then hangs.
func echo(until time.Time) Exec {
	return func(ctx context.Context, _ []string, in io.Reader, out io.Writer) error {
		for time.Now().Before(until) {
			if _, err := io.CopyN(out, in, 1); err != nil {
				return err
			}
		}
		<-ctx.Done()
		return ctx.Err()
	}
}

func untilEnded(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestHoldLastsWhileTheJobAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, sessions := time.Now(), 0
		err := Hold(t.Context(), func(ctx context.Context, command []string, in io.Reader, out io.Writer) error {
			if sessions++; sessions < 3 {
				return errors.New("not started yet")
			}
			return echo(start.Add(time.Hour))(ctx, command, in, out)
		}, 30*time.Second, untilEnded)
		require.ErrorIs(t, err, ErrLost)
		assert.WithinDuration(t, start.Add(time.Hour+30*time.Second), time.Now(), 3*time.Second)
	})
}

func TestHoldSaysWhyTheJobNeverAnswered(t *testing.T) {
	for failure, after := range map[error]time.Duration{ErrDenied: 0, syscall.ECONNREFUSED: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := Hold(t.Context(), func(context.Context, []string, io.Reader, io.Writer) error { return failure }, time.Minute,
				func(context.Context) error { return errors.New("the shell was opened") })
			require.ErrorIs(t, err, failure)
			assert.Equal(t, after, time.Since(start))
		})
	}
}
