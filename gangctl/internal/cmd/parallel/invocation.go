package parallel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"caravan/gangctl/internal/member/parallel/input"
	"caravan/gangctl/internal/member/peers"
	"caravan/gangctl/internal/member/step"
	"caravan/internal/names"
)

// invocation is one call of the command.
type invocation struct {
	*options
	env     step.Env
	stdin   io.Reader
	console *console
}

// hostFinder returns the hosts that are ready now, at least one, and a channel of any that come later.
type hostFinder func(ctx context.Context) ([]*host, <-chan *host, error)

func (v *invocation) start(ctx context.Context) (int, error) {
	r, err := newRecipe(v.options)
	if err != nil {
		return 0, err
	}
	if step.CheckpointOf(v.env).Begun() {
		return 0, step.ErrCheckpoint
	}
	if v.dir != "" {
		if v.dir, err = filepath.Abs(v.dir); err != nil {
			return 0, err
		}
	}
	if v.local || v.confined() {
		return v.lead(ctx, r, v.thisMachine)
	}
	g, err := peers.Load(v.env)
	if errors.Is(err, peers.ErrNoGang) {
		return v.lead(ctx, r, v.thisMachine)
	}
	if err != nil {
		return 0, err
	}
	return v.inGang(ctx, r, g)
}

func (v *invocation) thisMachine(ctx context.Context) ([]*host, <-chan *host, error) {
	capacity, err := step.CapacityOf(v.env)
	if _, limited := v.env.Lookup(names.EnvCUDADevices); err == nil && v.need.Milli > 0 && !limited && v.env.Get("NOMAD_ALLOC_ID") == "" {
		capacity.GPUs, err = step.MachineGPUs(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	if info, err := os.Stat(v.dir); v.dir != "" && (err != nil || !info.IsDir()) {
		return nil, nil, fmt.Errorf("--workdir: %s is not a folder", v.dir)
	}
	slots := v.slots(capacity)
	if slots == 0 {
		return nil, nil, fmt.Errorf("a step with %s does not fit here, in %s", v.need, capacity)
	}
	env := v.env
	if v.local {
		env = env.With(step.EnvLocal + "=1")
	}
	runner := step.NewRunner(step.NewLedger(capacity), v.need, env, v.dir)
	return []*host{{name: ":", executors: slices.Repeat([]executor{runner}, slots)}}, nil, nil
}

func (v *invocation) openSources(ctx context.Context, r *recipe) error {
	log, _ := os.Stat(v.joblog) // A log that isn't there yet is no source.
	for _, spec := range v.sources {
		source := input.List(spec.values)
		switch spec.file {
		case "":
		case "-":
			if isTerminal(v.stdin) {
				v.console.warnf("reading values from the terminal; end them with Ctrl-D")
			}
			source = input.Stream("standard input", v.stdin, v.delimiter)
		default:
			var err error
			open := func() (*input.Source, error) { return input.File(spec.file, v.delimiter) }
			if source, err = interruptibly(ctx, open); err != nil {
				return err
			}
		}
		source.Linked = spec.linked
		r.plan.Sources = append(r.plan.Sources, source)
		if source.Reads(log) {
			return fmt.Errorf("the job log %s is also a source of values: name another file", v.joblog)
		}
	}
	return nil
}

// lead runs all steps, and returns the exit status. It touches the job log last, so that a
// mistake in anything else leaves the log as it was.
func (v *invocation) lead(ctx context.Context, r *recipe, find hostFinder) (status int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		for _, source := range r.plan.Sources {
			source.Close()
		}
	}()
	d := &dispatcher{recipe: r, console: v.console, checkpoint: step.CheckpointOf(v.env)}
	if err := v.openSources(ctx, r); err != nil {
		return 0, err
	}
	if v.bar || v.halt.percent {
		if d.tally.total, err = interruptibly(ctx, r.plan.Count); err != nil {
			return 0, err
		}
	}
	var hosts []*host
	if !v.dryRun {
		if hosts, d.hosts, err = find(ctx); err != nil {
			return 0, err
		}
	}
	j, err := interruptibly(ctx, func() (*journal, error) { return openJournal(v.options, v.env, v.console) })
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, j.close()) }()
	tasks := make(chan *task, 16)
	go r.feed(ctx, j.skip, tasks)
	if v.dryRun {
		return 0, v.printCommands(ctx, r, tasks)
	}
	for _, h := range hosts {
		d.join(h)
	}
	d.tasks, d.report = tasks, &report{console: v.console, log: j.log, keepOrder: v.keepOrder, waiting: map[int64]*task{}}
	return v.dispatch(ctx, d, j)
}

// interruptibly leaves call behind when ctx ends, since a pipe may never open or end.
func interruptibly[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var value, none T
	returned := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		returned <- err
	}()
	select {
	case err := <-returned:
		return value, err
	case <-ctx.Done():
		return none, errInterrupted
	}
}

var errInterrupted = errors.New("interrupted")

func (v *invocation) dispatch(ctx context.Context, d *dispatcher, j *journal) (int, error) {
	var tick <-chan time.Time
	began := time.Now()
	show := func(t tally, last bool) {
		v.console.showProgress(progressLine(t, j.skipped.Load(), time.Since(began)), last)
	}
	if v.bar {
		tick = time.Tick(v.console.progressInterval())
	}
	d.run(ctx, tick, func(t tally) { show(t, false) })
	if v.bar {
		show(d.tally, true)
	}
	switch {
	case ctx.Err() != nil:
		return 0, fmt.Errorf("%w after %d steps", errInterrupted, d.tally.done)
	case d.haltStatus >= 0:
		return d.haltStatus, d.err
	}
	d.tally.failed += j.carriedFailures()
	return d.tally.status(), d.err
}

func (v *invocation) printCommands(ctx context.Context, r *recipe, tasks <-chan *task) error {
	capacity, err := step.CapacityOf(v.env)
	slots := int64(max(v.slots(capacity), 1))
	for err == nil {
		select {
		case <-ctx.Done():
			return errInterrupted
		case t, ok := <-tasks:
			if !ok {
				return nil
			}
			if err = t.err; err == nil {
				err = r.prepare(t, int(t.order%slots)+1, v.console)
			}
			if err == nil {
				err = t.stdout.flush([]byte(t.command + "\n"))
			}
		}
	}
	return err
}
