// Package tasks runs the tasks of an array in turn, in one member.
package tasks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
)

// Controller is asked for each next task.
type Controller interface {
	// NextTask makes one request. mayPass says that its error is no answer, and that another try may get one.
	NextTask(ctx context.Context, done report.TaskDone) (next report.NextTask, mayPass bool, err error)
	// MayHaveReached reports whether any request since the last answer may have been carried out.
	MayHaveReached() bool
}

// Run runs argv for the member's own task, and then for each that the controller gives it. It returns how the member
// is to end, which tells the controller how the last of them did. It takes this process's children and signals for its own.
func Run(controller Controller, argv []string) (step.Result, error) {
	index, err := strconv.Atoi(os.Getenv(gate.EnvIndex))
	if err != nil {
		return step.Result{}, errors.New(gate.EnvIndex + " has no index: run this as the command of an array's members")
	}
	m := &member{controller: controller, signals: make(chan os.Signal, 16)}
	signal.Notify(m.signals, step.RelayedSignals()...)
	adoptOrphans()
	for env, later := os.Environ(), 0; ; later++ {
		// A task whose output can't be written finds that out for itself.
		_, _ = os.Stdout.WriteString(report.TaskMark(index))
		_, _ = os.Stderr.WriteString(report.TaskMark(index))
		began, kills := time.Now(), memoryKills()
		result, signalled := runTask(argv, env, m.signals)
		if jobspec.IsUnansweredCode(result.Exit) {
			result.Exit = jobspec.CodeInPlaceOfUnanswered
		}
		done := report.TaskDone{Index: index, Took: time.Since(began), Crowded: machineIsCrowded()}
		// A signal may be that of a stop, after which an exit with 0 is no success. Nomad's events tell.
		// The driver blames a failure on memory if the kernel has ever killed a process of the member, so no task may follow such a kill.
		if result.Failed() || signalled || memoryKills() != kills || !killLeftovers() {
			return result, nil
		}
		next, sure := m.ask(done)
		if !sure {
			return step.Result{Exit: jobspec.UnansweredCode(later)}, nil
		}
		if next.Stop {
			return step.Result{}, nil
		}
		index, env = next.Index, withTask(env, next)
	}
}

type member struct {
	controller Controller
	signals    chan os.Signal
}

// ask returns the next task, or a stop. sure is false if the controller may have stored another task than the member knows of.
func (m *member) ask(done report.TaskDone) (next report.NextTask, sure bool) {
	// patience is about the time of a failover. The member holds its room meanwhile.
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		next, sure = m.askUntilSure(ctx, done)
	}()
	for ending := false; ; {
		select {
		case s := <-m.signals:
			// Any other signal was meant for a task, and none runs.
			if slices.Contains([]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}, s) {
				ending = true
				cancel()
			}
		case <-answered:
			if ending && !next.Stop {
				return report.NextTask{Stop: true}, false
			}
			return next, sure
		}
	}
}

// askUntilSure gives up at once on a controller that no request has reached.
func (m *member) askUntilSure(ctx context.Context, done report.TaskDone) (next report.NextTask, sure bool) {
	for wait := time.Duration(0); ; {
		next, mayPass, err := m.controller.NextTask(ctx, done)
		if err == nil {
			return next, true
		}
		wait, sure = backoff.Longer(wait, time.Second/10, 2*time.Second), !m.controller.MayHaveReached()
		if sure || !mayPass || !backoff.Sleep(ctx, wait) {
			fmt.Fprintf(os.Stderr, "gangctl: the task %d has succeeded, and this member runs no further task: %v\n", done.Index, err)
			return report.NextTask{Stop: true}, sure
		}
	}
}

// withTask returns an environment with the variables of another task's first attempt.
func withTask(env []string, task report.NextTask) []string {
	changes := jobspec.LaterTask{Index: task.Index, AllocIndex: task.AllocIndex}.Env()
	changes[gate.EnvAttempt] = "1"
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return changes[name] != ""
	})
	for name, value := range changes {
		env = append(env, name+"="+value)
	}
	return env
}
