package parallel

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"caravan/gangctl/internal/member/step"
)

// maxWaiting is how many finished steps --keep-order holds before it starts no more.
const maxWaiting = 4096

// dispatcher hands steps to slots until the input ends. One goroutine owns all its fields.
type dispatcher struct {
	recipe  *recipe
	console *console
	report  *report
	tasks   <-chan *task // Nil once the input has ended.
	hosts   <-chan *host
	// checkpoint is that of this member. When it begins, the whole run stops.
	checkpoint step.Checkpoint

	ready   []*task
	idle    idleSlots
	slots   int // How many slots there have been.
	living  int // How many hosts are not lost.
	running int
	pause   <-chan time.Time // Not nil during --delay.
	ended   chan *task
	roomy   chan *slot

	tally tally
	// stopping is set when no more steps start, and kill ends those that run.
	stopping bool
	kill     context.CancelFunc
	// haltStatus is the exit status that --halt chose, or -1.
	haltStatus int
	err        error
}

// run returns when no step is running. tick calls for a progress report.
func (d *dispatcher) run(ctx context.Context, tick <-chan time.Time, progress func(tally)) {
	ctx, d.kill = context.WithCancel(ctx)
	defer d.kill()
	d.ended, d.roomy, d.haltStatus = make(chan *task), make(chan *slot), -1
	saving := d.checkpoint.Watch(ctx)
	for killed := ctx.Done(); ; {
		d.startReady(ctx)
		if d.running == 0 && (d.stopping || d.tasks == nil && len(d.ready) == 0) {
			break
		}
		select {
		case t, ok := <-d.input():
			d.accept(t, ok)
		case t := <-d.ended:
			d.running--
			d.settle(ctx, t)
		case s := <-d.roomy:
			heap.Push(&d.idle, s)
		case h := <-d.hosts:
			d.join(h)
		case <-d.pause:
			d.pause = nil
		case <-tick:
			progress(d.tally)
		case <-saving:
			d.fail(step.ErrCheckpoint)
			saving = nil
		case <-killed:
			d.stopping, killed = true, nil
		}
	}
	if err := d.report.flush(); d.err == nil {
		d.err = err
	}
}

// input is nil while another step would only wait.
func (d *dispatcher) input() <-chan *task {
	if d.stopping || len(d.ready) > 0 || len(d.report.waiting) >= maxWaiting {
		return nil
	}
	return d.tasks
}

func (d *dispatcher) accept(t *task, ok bool) {
	switch {
	case !ok:
		d.tasks = nil
	case t.err != nil:
		d.fail(t.err)
	default:
		d.ready = append(d.ready, t)
	}
}

// fail lets the running steps finish, so that their work is kept.
func (d *dispatcher) fail(err error) {
	d.stopping = true
	if d.err == nil {
		d.err = err
	}
}

func (d *dispatcher) join(h *host) {
	d.living++
	for index, e := range h.executors {
		d.slots++
		heap.Push(&d.idle, &slot{executor: e, host: h, index: index, number: d.slots})
	}
}

func (d *dispatcher) startReady(ctx context.Context) {
	for !d.stopping && d.pause == nil && len(d.ready) > 0 && len(d.idle) > 0 {
		if d.checkpoint.Begun() {
			d.fail(step.ErrCheckpoint)
			return
		}
		s := heap.Pop(&d.idle).(*slot)
		if s.host.lost {
			continue
		}
		t := d.ready[0]
		d.ready, t.slot = d.ready[1:], s
		if err := d.recipe.prepare(t, s.number, d.console); err != nil {
			d.fail(err)
			return
		}
		if d.recipe.delay > 0 {
			d.pause = time.After(d.recipe.delay)
		}
		s.uses++
		d.running++
		go d.execute(ctx, t)
	}
}

func (d *dispatcher) execute(ctx context.Context, t *task) {
	t.err = nil
	if d.recipe.verbose {
		_, t.err = io.WriteString(&t.stdout, t.command+"\n")
		t.stdout.size = 0
	}
	if t.err == nil {
		spec := step.Spec{Command: t.command, Seq: t.seq, Slot: t.slot.number, Timeout: d.recipe.timeout, Resumable: true}
		t.result, t.err = t.slot.Run(ctx, spec, &t.stdout, &t.stderr)
	}
	d.ended <- t
}

func (d *dispatcher) settle(ctx context.Context, t *task) {
	switch {
	case t.err == nil:
		heap.Push(&d.idle, t.slot)
		d.finish(t)
	case ctx.Err() != nil:
		t.discardOutput()
		d.stopping = true
	case errors.Is(t.err, step.ErrFull):
		go d.awaitRoom(ctx, t.slot)
		d.again(t)
	case errors.Is(t.err, step.ErrCheckpoint):
		if err := d.report.printUnfinished(t); err != nil {
			d.fail(err)
		}
		fallthrough
	case errors.Is(t.err, step.ErrLost):
		d.lose(t.slot.host, t.err)
		d.again(t)
	default:
		t.discardOutput()
		d.fail(fmt.Errorf("step %d: %w", t.seq, t.err))
	}
}

func (d *dispatcher) again(t *task) {
	t.discardOutput()
	d.ready = append(d.ready, t)
}

func (d *dispatcher) awaitRoom(ctx context.Context, s *slot) {
	_ = s.AwaitRoom(ctx) // The slot's next step meets the same error.
	select {
	case d.roomy <- s:
	case <-ctx.Done():
	}
}

func (d *dispatcher) lose(h *host, err error) {
	if h.lost {
		return
	}
	h.lost = true
	if d.checkpoint.Begun() {
		d.fail(step.ErrCheckpoint)
		return
	}
	if d.living--; d.living == 0 {
		d.fail(fmt.Errorf("no member is left to run steps: %s: %w", h.name, err))
		return
	}
	d.console.warnf("%s: %v; its steps run again on other members", h.name, err)
}

func (d *dispatcher) finish(t *task) {
	if t.result.Failed() {
		if t.failures++; t.failures < d.recipe.attempts && !d.stopping {
			d.again(t)
			return
		}
		d.tally.failed++
	}
	d.tally.done++
	if err := d.report.add(t); err != nil {
		d.fail(err)
		d.kill()
	}
	status, stop := d.recipe.halt.reached(d.tally, t.result)
	if !stop || d.stopping {
		return
	}
	d.stopping, d.haltStatus = true, status
	d.console.warnf("halting after step %d, which ended with status %d: %s", t.seq, t.result.Status(), t.command)
	if d.recipe.halt.now {
		d.kill()
	}
}
