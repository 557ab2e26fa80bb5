package srun

import (
	"syscall"
	"time"

	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/step"
)

// end sends the tasks a signal that is to end them, and kills those that outlast it.
func (w *watch) end(signal syscall.Signal, why string) {
	w.job.Signal(signal)
	if !w.ending && len(w.running) > 0 {
		w.ending, w.kill = true, time.After(killWait)
		jobstep.Complain(w.Err, "%s", jobstep.Cancelled("STEP "+w.stepID(), w.host(0), why))
	}
}

func (w *watch) signalled(signal syscall.Signal) {
	switch signal {
	case syscall.SIGWINCH:
		if w.files.terminal != nil {
			w.job.Resize(w.files.window())
		}
	case syscall.SIGINT:
		w.interrupted()
	case syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT:
		// When the whole job is stopped, each member signals its own tasks, and they have their time to save.
		if !jobstep.FolderOf(w.env).Stopping() {
			w.tell("forcing job termination")
			w.forced = step.Result{Signal: int(signal)}.Status()
			w.end(syscall.SIGKILL, "")
		}
	default:
		w.forward(signal, false)
	}
}

// forwarded is a signal that srun has passed on, which was ordered by the job's first member, or else sent to srun.
type forwarded struct {
	signal  syscall.Signal
	ordered bool
}

// forward sends the tasks a signal. That of scancel --full comes both ways, and they are to get it once.
func (w *watch) forward(signal syscall.Signal, ordered bool) {
	if twin := (forwarded{signal, !ordered}); time.Since(w.forwarded[twin]) < time.Second {
		delete(w.forwarded, twin)
		return
	}
	w.forwarded[forwarded{signal, ordered}] = time.Now()
	w.job.Signal(signal)
}

func (w *watch) interrupted() {
	again := time.Since(w.lastInterrupt) < time.Second
	w.lastInterrupt = time.Now()
	switch {
	case w.ending:
		w.end(syscall.SIGKILL, "")
	case again || w.options.QuitOnInterrupt:
		w.tell("sending Ctrl-C to StepId=%s", w.stepID())
		w.forced = step.Result{Signal: int(syscall.SIGINT)}.Status()
		w.end(syscall.SIGINT, "")
		w.kill = time.After(time.Second)
	case w.options.DisableStatus:
		w.tell("sending Ctrl-C to StepId=%s", w.stepID())
		w.job.Signal(syscall.SIGINT)
	default:
		w.tell("interrupt (one more within 1 sec to abort)")
		w.showRunning()
	}
}
