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
	builder   *taskBuilder
	console   *console
	results   *resultPrinter
	tasks     <-chan *task // Nil once the input has ended.
	lateHosts <-chan *host
	// checkpoint is that of this member. When it begins, the whole run stops.
	checkpoint step.Checkpoint

	ready     []*task
	idle      idleSlots
	slotCount int // Counts the slots of all hosts, lost ones included.
	liveHosts int // Counts the hosts that are not lost.
	running   int
	delay     <-chan time.Time // Not nil during --delay.
	ended     chan *task
	hasRoom   chan *slot

	counts stepCounts
	// stopping is set once no more steps may start. killSteps ends those that are running.
	stopping  bool
	killSteps context.CancelFunc
	// haltStatus is the exit status that --halt chose, or -1.
	haltStatus int
	err        error
}

// run hands out steps until there are no more or the run stops, and returns when none is running. It
// calls progress on each tick.
func (d *dispatcher) run(ctx context.Context, tick <-chan time.Time, progress func(stepCounts)) {
	ctx, d.killSteps = context.WithCancel(ctx)
	defer d.killSteps()
	d.ended, d.hasRoom, d.haltStatus = make(chan *task), make(chan *slot), -1
	checkpointBegun := d.checkpoint.Watch(ctx)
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
			d.handleEnded(ctx, t)
		case s := <-d.hasRoom:
			heap.Push(&d.idle, s)
		case h := <-d.lateHosts:
			d.addHost(h)
		case <-d.delay:
			d.delay = nil
		case <-tick:
			progress(d.counts)
		case <-checkpointBegun:
			d.fail(step.ErrCheckpoint)
			checkpointBegun = nil
		case <-killed:
			d.stopping, killed = true, nil
		}
	}
	if err := d.results.flush(); d.err == nil {
		d.err = err
	}
}

// input returns the channel of new tasks, or nil while a new task could not be started anyway.
func (d *dispatcher) input() <-chan *task {
	if d.stopping || len(d.ready) > 0 || len(d.results.waiting) >= maxWaiting {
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

// fail records the first error and starts no more steps. The running steps may finish, so that their
// work is kept.
func (d *dispatcher) fail(err error) {
	d.stopping = true
	if d.err == nil {
		d.err = err
	}
}

func (d *dispatcher) addHost(h *host) {
	d.liveHosts++
	for index, e := range h.executors {
		d.slotCount++
		heap.Push(&d.idle, &slot{executor: e, host: h, index: index, number: d.slotCount})
	}
}

func (d *dispatcher) startReady(ctx context.Context) {
	for !d.stopping && d.delay == nil && len(d.ready) > 0 && len(d.idle) > 0 {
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
		if err := d.builder.prepare(t, s.number, d.console); err != nil {
			d.fail(err)
			return
		}
		if d.builder.Delay > 0 {
			d.delay = time.After(d.builder.Delay)
		}
		s.uses++
		d.running++
		go d.execute(ctx, t)
	}
}

func (d *dispatcher) execute(ctx context.Context, t *task) {
	t.err = nil
	if d.builder.Verbose {
		_, t.err = io.WriteString(&t.stdout, t.command+"\n")
		t.stdout.size = 0
	}
	if t.err == nil {
		spec := step.Spec{Command: t.command, Seq: t.seq, Slot: t.slot.number, Timeout: d.builder.Timeout, Resumable: true}
		t.result, t.err = t.slot.Run(ctx, spec, &t.stdout, &t.stderr)
	}
	d.ended <- t
}

// handleEnded takes a task back from its slot. A task that could not run to its end there is queued
// again.
func (d *dispatcher) handleEnded(ctx context.Context, t *task) {
	switch {
	case t.err == nil:
		heap.Push(&d.idle, t.slot)
		d.finish(t)
	case ctx.Err() != nil:
		t.discardOutput()
		d.stopping = true
	case errors.Is(t.err, step.ErrFull):
		go d.awaitRoom(ctx, t.slot)
		d.requeue(t)
	case errors.Is(t.err, step.ErrCheckpoint):
		if err := d.results.printUnfinished(t); err != nil {
			d.fail(err)
		}
		fallthrough
	case errors.Is(t.err, step.ErrLost):
		d.markLost(t.slot.host, t.err)
		d.requeue(t)
	default:
		t.discardOutput()
		d.fail(fmt.Errorf("step %d: %w", t.seq, t.err))
	}
}

func (d *dispatcher) requeue(t *task) {
	t.discardOutput()
	d.ready = append(d.ready, t)
}

func (d *dispatcher) awaitRoom(ctx context.Context, s *slot) {
	_ = s.AwaitRoom(ctx) // The slot's next step meets the same error.
	select {
	case d.hasRoom <- s:
	case <-ctx.Done():
	}
}

func (d *dispatcher) markLost(h *host, err error) {
	if h.lost {
		return
	}
	h.lost = true
	if d.checkpoint.Begun() {
		d.fail(step.ErrCheckpoint)
		return
	}
	d.liveHosts--
	if d.liveHosts == 0 {
		d.fail(fmt.Errorf("no member is left to run steps: %s: %w", h.name, err))
		return
	}
	d.console.warnf("%s: %v; its steps run again on other members", h.name, err)
}

func (d *dispatcher) finish(t *task) {
	if t.result.Failed() {
		t.failures++
		if t.failures < d.builder.Tries && !d.stopping {
			d.requeue(t)
			return
		}
		d.counts.failed++
	}
	d.counts.done++
	if err := d.results.add(t); err != nil {
		d.fail(err)
		d.killSteps()
	}
	status, stop := d.builder.Halt.reached(d.counts, t.result)
	if !stop || d.stopping {
		return
	}
	d.stopping, d.haltStatus = true, status
	d.console.warnf("halting after step %d, which ended with status %d: %s", t.seq, t.result.Status(), t.command)
	if d.builder.Halt.Now {
		d.killSteps()
	}
}
