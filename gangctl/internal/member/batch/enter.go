package batch

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/step"
)

// Enter waits until the job has started on this member, and then replaces this process with a command that has the
// job's variables and working folder. It returns only if that fails.
func Enter(ctx context.Context, env step.Env, argv []string, messages io.Writer) error {
	// startLimit covers a wait for a controller, and one for the other members.
	const startLimit = 20 * time.Minute
	if _, err := jobOf(env); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	entry, err := jobstep.AwaitEntry(ctx, jobstep.FolderOf(env))
	if err != nil {
		return fmt.Errorf("wait for the job to start: %v", err) //nolint:errorlint // A missing socket is no missing command.
	}
	dir, env := jobstep.Settle(entry.Dir, entry.Env, messages)
	syscall.Umask(entry.Umask)
	program, err := jobstep.FindProgram(argv[0], env.Get("PATH"), dir)
	if err == nil {
		err = os.Chdir(dir)
	}
	if err == nil {
		err = syscall.Exec(program, argv, env)
	}
	return &os.PathError{Op: "run", Path: argv[0], Err: err}
}
