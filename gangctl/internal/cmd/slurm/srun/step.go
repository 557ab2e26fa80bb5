package srun

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/jobstep/layout"
)

func (c *call) runStep(ctx context.Context) (err error) {
	o := c.options
	c.warnOfJobOptions()
	var programs programTable
	if o.MultiProg {
		if programs, err = readProgramTable(c.Words[0]); err != nil {
			return err
		}
		if !o.Has("ntasks") {
			o.Tasks = programs.tasks()
		}
	}
	dir, err := c.workDir()
	if err != nil {
		return err
	}
	request, err := c.request()
	if err != nil {
		return err
	}
	if err := layout.Check(c.job.Nodes, request); err != nil {
		return c.unable(err)
	}
	if o.TestOnly {
		c.tell("the step fits job %d, and was not run", c.job.Facts.JobID)
		return nil
	}
	if err := c.book(ctx, request); err != nil {
		return c.unable(err)
	}
	files, err := c.openStreams(dir)
	if err != nil {
		return err
	}
	launches, err := c.launches(request, dir, files, programs)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH)
	// An srun in the background of a terminal then reads no input, and is not stopped for trying.
	signal.Ignore(syscall.SIGTTIN)
	if ctx.Err() != nil {
		return c.unable(errCancelled)
	}
	events, err := c.job.Launch(ctx, launches, files.stdout, files.stderr)
	if err != nil {
		return err
	}
	restore := files.passKeys()
	defer restore()
	go c.job.Feed(files.stdin)
	return cli.Exit(newWatch(c, files, restore).run(events, signals))
}

func (c *call) workDir() (string, error) {
	here, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("find the current folder: %w", err)
	}
	if c.options.Chdir == "" {
		return here, nil
	}
	return jobstep.Within(here, c.options.Chdir), nil
}

//nolint:staticcheck // These are Slurm's words.
var (
	errBusy      = errors.New("Requested nodes are busy")
	errCancelled = errors.New("Cancelled pending job step")
)

// book waits for room, as long as --immediate allows.
func (c *call) book(signalled context.Context, request layout.Request) error {
	ctx, cancel := context.WithCancelCause(signalled)
	defer cancel(nil)
	waited := false
	err := c.job.Book(ctx, request, func() {
		if c.options.Has("immediate") {
			time.AfterFunc(c.options.Immediate, func() { cancel(errBusy) })
			return
		}
		waited = true
		c.tell("Job %d step creation temporarily disabled, retrying (%v)", c.job.Facts.JobID, errBusy)
	})
	switch {
	case signalled.Err() != nil:
		return errCancelled
	case err == nil && waited:
		c.tell("Step created for job %d", c.job.Facts.JobID)
	}
	return err
}
