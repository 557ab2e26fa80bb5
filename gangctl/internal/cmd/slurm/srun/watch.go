package srun

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/jobstep/pmi"
	"caravan/gangctl/internal/member/step"
)

// killWait is how long tasks may take to end after SIGTERM.
const killWait = 30 * time.Second

// watch follows a step from its launch until its tasks have ended.
type watch struct {
	*call
	files           *streams
	restoreTerminal func()
	pmi             *pmi.Server

	// running has the part of each task that runs.
	running map[int]int
	// worst has the highest exit code and the highest signal so far. forced, if not 0, is srun's status whatever they are.
	worst  jobstep.Exit
	forced int
	// ending is set once srun has begun to end the tasks.
	ending        bool
	lastInterrupt time.Time
	forwarded     map[forwarded]time.Time
	// These fire at the end of --wait, and at the end of killWait.
	waited, kill <-chan time.Time
}

func newWatch(c *call, files *streams, restoreTerminal func()) *watch {
	w := &watch{call: c, files: files, restoreTerminal: restoreTerminal, running: map[int]int{}, forwarded: map[forwarded]time.Time{}}
	nodes := make([]int, c.job.Placement.Tasks())
	for i, part := range c.job.Placement.Parts {
		for _, task := range part.Tasks {
			w.running[task], nodes[task] = i, i
		}
	}
	w.pmi = pmi.NewServer(c.stepID(), nodes)
	return w
}

// run returns srun's exit status.
func (w *watch) run(events <-chan jobstep.Event, signals <-chan os.Signal) int {
	var limit <-chan time.Time
	if w.options.Time > 0 {
		limit = time.After(w.options.Time)
	}
	for len(w.running) > 0 {
		select {
		case event := <-events:
			w.handle(event)
		case signal := <-signals:
			w.signalled(signal.(syscall.Signal))
		case <-limit:
			w.end(syscall.SIGTERM, "TIME LIMIT")
		case <-w.waited:
			w.tell("First task exited %.0fs ago", w.options.WaitAfterExit.Seconds())
			w.showRunning()
			w.end(syscall.SIGKILL, "")
		case <-w.kill:
			w.job.Signal(syscall.SIGKILL)
		}
	}
	if w.worst.Signal == int(syscall.SIGTERM) && w.forced == 0 {
		w.tell("Force Terminated StepId=%s", w.stepID())
	}
	if w.worst.Signal != 0 {
		w.worst.Code = 0
	}
	return cmp.Or(w.forced, step.Result{Exit: w.worst.Code, Signal: w.worst.Signal}.Status())
}

func (w *watch) handle(event jobstep.Event) {
	switch {
	case event.Order != nil && event.Order.Signal == syscall.SIGKILL:
		w.end(syscall.SIGKILL, "")
	case event.Order != nil:
		w.forward(event.Order.Signal, true)
	case event.PMI != nil:
		w.servePMI(*event.PMI)
	case event.Lost != nil:
		w.Say("error: lost the tasks on %s: %v", w.host(event.Part), event.Lost)
		maps.DeleteFunc(w.running, func(_, part int) bool { return part == event.Part })
		w.forced = cmp.Or(w.forced, 1)
		w.end(syscall.SIGKILL, "")
	default:
		w.exited(event.Part, event.Exits)
	}
}

func (w *watch) host(part int) string { return w.job.Hosts[w.job.Placement.Parts[part].Node] }

func (w *watch) exited(part int, exits []jobstep.Exit) {
	failed := map[jobstep.Exit][]int{}
	for _, exit := range exits {
		delete(w.running, exit.Task)
		w.worst.Code, w.worst.Signal = max(w.worst.Code, exit.Code), max(w.worst.Signal, exit.Signal)
		if exit.Task == 0 {
			w.restoreTerminal()
		}
		if how := (jobstep.Exit{Code: exit.Code, Signal: exit.Signal}); how.Failed() {
			failed[how] = append(failed[how], exit.Task)
		}
	}
	for _, how := range slices.SortedFunc(maps.Keys(failed), func(a, b jobstep.Exit) int { return slices.Min(failed[a]) - slices.Min(failed[b]) }) {
		if how.Signal != 0 {
			w.Say("error: %s: %s: %s", w.host(part), describeTasks(failed[how]), describeSignal(syscall.Signal(how.Signal)))
		} else {
			w.Say("error: %s: %s: Exited with exit code %d", w.host(part), describeTasks(failed[how]), how.Code)
		}
	}
	if len(failed) > 0 && w.options.KillOnBadExit && !w.ending && len(w.running) > 0 {
		w.tell("Terminating StepId=%s", w.stepID())
		w.end(syscall.SIGTERM, "")
	}
	if w.waited == nil && w.options.WaitAfterExit > 0 {
		w.waited = time.After(w.options.WaitAfterExit)
	}
}

func (w *watch) showRunning() {
	w.tell("StepId=%s %s: running", w.stepID(), describeTasks(slices.Collect(maps.Keys(w.running))))
}

func (w *watch) servePMI(request jobstep.PMIData) {
	answers, err := w.pmi.Receive(request.Task, request.Data)
	for _, answer := range answers {
		if part, runs := w.running[answer.Task]; runs {
			w.job.AnswerPMI(part, answer.Task, answer.Data)
		}
	}
	if err != nil && !w.ending {
		w.Say("error: task %d: %v", request.Task, err)
		w.end(syscall.SIGKILL, "")
	}
}

// describeTasks returns words such as "task 1" or "tasks 0,2-3".
func describeTasks(tasks []int) string {
	return view.Either(len(tasks) == 1, "task ", "tasks ") + view.Ranges(slices.Sorted(slices.Values(tasks)))
}

func describeSignal(signal syscall.Signal) string { return jobstep.Cause(errors.New(signal.String())) }
