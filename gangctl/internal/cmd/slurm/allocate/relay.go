package allocate

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/report"
)

// relay makes this process stand in for a command that runs in a job: signals go on to it, and it ends when its output
// is closed. Nomad's exec carries no signals, so the command notes its process ID, and each signal takes a further exec.
type relay struct {
	client *remote.Client
	job    *report.Job
	// pidFile is the name of that note in the task's folder.
	pidFile string
}

var (
	endingSignals   = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	errOutputClosed = errors.New("the output is closed")
)

// runRelayed calls run with the command line, the streams and the context to use. ctx must end only by a signal.
func runRelayed(ctx context.Context, client *remote.Client, job *report.Job, command []string, std cli.Streams,
	run func(context.Context, []string, cli.Streams) error,
) error {
	r := relay{client: client, job: job, pidFile: ".relay-" + rand.Text()}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, append(slices.Clone(endingSignals), syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM)...)
	defer signal.Stop(signals)
	// A write to a closed pipe then fails, and doesn't kill this process before it has ended the job.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	running, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	if ctx.Err() != nil {
		end(nil)
	}
	go func() {
		for {
			select {
			case received := <-signals:
				if !r.send(running, received.(syscall.Signal)) && slices.Contains(endingSignals, received) {
					end(nil)
				}
			case <-running.Done():
				return
			}
		}
	}()
	if !cli.IsTerminal(std.Out) {
		std.Out = watchedWriter{std.Out, func() { end(errOutputClosed) }}
	}
	err := run(running, append([]string{"/bin/sh", "-c", `echo $$ >"$NOMAD_TASK_DIR/$0"; exec "$@"`, r.pidFile}, command...), std)
	if errors.Is(context.Cause(running), errOutputClosed) {
		return cli.Exit(128 + int(syscall.SIGPIPE))
	}
	return err
}

// send reports whether the command has got the signal.
func (r relay) send(ctx context.Context, signal syscall.Signal) bool {
	ctx, cancel := context.WithTimeout(ctx, report.RequestTimeout)
	defer cancel()
	kill := []string{"/bin/sh", "-c", `read pid <"$NOMAD_TASK_DIR/$0" && kill -s $1 $pid`, r.pidFile, strings.TrimPrefix(unix.SignalName(signal), "SIG")}
	err := jobs.ExecInFirst(ctx, r.client, r.job, kill, false, cli.Streams{In: strings.NewReader(""), Out: io.Discard, Err: io.Discard})
	return errors.Is(err, cli.Exit(0))
}

// watchedWriter calls failed when a write does.
type watchedWriter struct {
	io.Writer
	failed func()
}

func (w watchedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		w.failed()
	}
	return n, err
}
