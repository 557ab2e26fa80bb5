package dev

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/internal/localcluster"
)

func run(ctx context.Context, std cli.Streams, o options) (err error) {
	ctx, stop := withHangUp(ctx)
	defer stop()
	p, err := o.plan(ctx)
	if err != nil {
		return err
	}
	if err := localcluster.CheckRoot(); err != nil {
		fmt.Fprintf(std.Err, "Going on without root, since %v. Tasks of the caravan driver can't use the files that only root can.\n", err)
		status, err := localcluster.RerunWithoutRoot(ctx)
		if status != 0 {
			return cli.Exit(status)
		}
		return err
	}
	layout := p.cluster
	if layout.Dir == "" {
		if layout.Dir, err = makeTempDir(); err != nil {
			return err
		}
		defer func() {
			// After a failure, the logs that the error names stay.
			if err == nil {
				err = localcluster.RemoveAll(layout.Dir)
			}
		}()
	}
	fmt.Fprintf(std.Out, "Starting a local cluster in %s\n", layout.Dir)
	cluster, err := localcluster.Start(ctx, layout)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	if refusal := new(localcluster.IsolationError); errors.As(err, &refusal) {
		return fmt.Errorf("-isolation %s can't work: %s; try a lower level", o.isolation, refusal.Cause)
	}
	if err != nil {
		return err
	}
	return errors.Join(serve(ctx, std, cluster, p), shutDown(cluster))
}

// withHangUp keeps a closed terminal or pipe from ending this process before it has cleaned up.
// The terminal's closing ends the context instead, unless nohup said otherwise.
func withHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// makeTempDir returns a folder that tasks of another user can enter too. Its name is short, since
// gangs start sooner where the path of each task's socket to Nomad fits Linux's limit.
func makeTempDir() (string, error) {
	dir, err := os.MkdirTemp("", "caravan-")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

// serve keeps DIR/env in place until ctx ends. A process that dies is reported and not
// replaced, so that users can try out failures.
func serve(ctx context.Context, std cli.Streams, cluster *localcluster.Cluster, p plan) error {
	summary, err := p.summary(context.WithoutCancel(ctx), cluster)
	if err != nil {
		return err
	}
	// The shell that sources the file is not under sudo.
	uid, gid, underSudo := localcluster.Sudoer()
	if !underSudo {
		uid, gid = -1, -1
	}
	envFile, err := cluster.WriteEnvFile(uid, gid)
	if err != nil {
		return err
	}
	fmt.Fprintf(std.Out, "%sThe cluster is ready, and Ctrl-C stops it. In another shell:\n\n  source %s\n\n", summary, localcluster.ShellWord(envFile))
	for {
		select {
		case process := <-cluster.Exits():
			fmt.Fprintf(std.Err, "%s has ended; see %s\n", process.Name, process.LogFile)
		case <-ctx.Done():
			fmt.Fprintln(std.Out, "Stopping the cluster")
			if err := os.Remove(envFile); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		}
	}
}

// shutDown stops the cluster, and reaps the orphans of that, which a container's first process may not.
func shutDown(cluster *localcluster.Cluster) error {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Without it, the orphans go to init.
	if err := cluster.Stop(); err != nil {
		return err
	}
	for {
		if pid, _ := unix.Wait4(-1, nil, unix.WNOHANG, nil); pid <= 0 {
			return nil
		}
	}
}
