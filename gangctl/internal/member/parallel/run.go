// Package parallel runs a command once for each of many values, on this machine or on all members
// of a gang. It is the engine of gangctl parallel.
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

// Run runs all steps, and returns GNU parallel's exit status for their results. An error means that
// the run could not be completed. On a member that doesn't lead its gang, Run serves the leader's
// steps instead. The options must have passed Check.
func Run(ctx context.Context, o Options, env step.Env, stdin io.Reader, stdout, stderr io.Writer) (status int, err error) {
	v := &invocation{Options: &o, env: env, stdin: stdin, console: newConsole(stdout, stderr)}
	return v.run(ctx)
}

// invocation holds the arguments of one call of Run.
type invocation struct {
	*Options
	env     step.Env
	stdin   io.Reader
	console *console
}

// hostFinder returns the hosts that are ready now, at least one, and a channel of any that come later.
type hostFinder func(ctx context.Context) ([]*host, <-chan *host, error)

func (v *invocation) run(ctx context.Context) (int, error) {
	builder, err := newTaskBuilder(v.Options)
	if err != nil {
		return 0, err
	}
	if step.CheckpointOf(v.env).Begun() {
		return 0, step.ErrCheckpoint
	}
	if v.Dir != "" {
		if v.Dir, err = filepath.Abs(v.Dir); err != nil {
			return 0, err
		}
	}
	if v.Local || v.staysOnThisMember() {
		return v.runSteps(ctx, builder, v.findLocalHost)
	}
	g, err := peers.Load(v.env)
	if errors.Is(err, peers.ErrNoGang) {
		return v.runSteps(ctx, builder, v.findLocalHost)
	}
	if err != nil {
		return 0, err
	}
	return v.runInGang(ctx, builder, g)
}

func (v *invocation) findLocalHost(ctx context.Context) ([]*host, <-chan *host, error) {
	capacity, err := step.CapacityOf(v.env)
	if _, limited := v.env.Lookup(names.EnvCUDADevices); err == nil && v.Need.Milli > 0 && !limited && v.env.Get("NOMAD_ALLOC_ID") == "" {
		capacity.GPUs, err = step.MachineGPUs(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	if info, err := os.Stat(v.Dir); v.Dir != "" && (err != nil || !info.IsDir()) {
		return nil, nil, fmt.Errorf("--workdir: %s is not a folder", v.Dir)
	}
	slots := v.slotCount(capacity)
	if slots == 0 {
		return nil, nil, fmt.Errorf("a step with %s does not fit here, in %s", v.Need, capacity)
	}
	env := v.env
	if v.Local {
		env = env.With(step.EnvLocal + "=1")
	}
	runner := step.NewRunner(step.NewAllocator(capacity), v.Need, env, v.Dir)
	return []*host{{name: ":", executors: slices.Repeat([]executor{runner}, slots)}}, nil, nil
}

func (v *invocation) openSources(ctx context.Context, builder *taskBuilder) error {
	log, _ := os.Stat(v.JobLog) // A log that isn't there yet is no source.
	for _, spec := range v.Sources {
		source := input.List(spec.Values)
		switch spec.File {
		case "":
		case "-":
			if isTerminal(v.stdin) {
				v.console.warnf("reading values from the terminal; end them with Ctrl-D")
			}
			source = input.Stream("standard input", v.stdin, v.Delimiter)
		default:
			var err error
			open := func() (*input.Source, error) { return input.File(spec.File, v.Delimiter) }
			if source, err = interruptibly(ctx, open); err != nil {
				return err
			}
		}
		source.Linked = spec.Linked
		builder.plan.Sources = append(builder.plan.Sources, source)
		if source.Reads(log) {
			return fmt.Errorf("the job log %s is also a source of values: name another file", v.JobLog)
		}
	}
	return nil
}

// runSteps runs all steps on the hosts that find returns, and returns the exit status. It opens the
// job log last, so that a mistake in any other argument leaves the log as it was.
func (v *invocation) runSteps(ctx context.Context, builder *taskBuilder, find hostFinder) (status int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		for _, source := range builder.plan.Sources {
			source.Close()
		}
	}()
	d := &dispatcher{builder: builder, console: v.console, checkpoint: step.CheckpointOf(v.env)}
	if err := v.openSources(ctx, builder); err != nil {
		return 0, err
	}
	if v.ShowProgress || v.Halt.Percent {
		if d.counts.total, err = interruptibly(ctx, builder.plan.Count); err != nil {
			return 0, err
		}
	}
	var hosts []*host
	if !v.DryRun {
		if hosts, d.lateHosts, err = find(ctx); err != nil {
			return 0, err
		}
	}
	logged, err := interruptibly(ctx, func() (*logState, error) { return openLogState(v.Options, v.env, v.console) })
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, logged.close()) }()
	tasks := make(chan *task, 16)
	go builder.sendTasks(ctx, logged.shouldSkip, tasks)
	if v.DryRun {
		return 0, v.printCommands(ctx, builder, tasks)
	}
	for _, h := range hosts {
		d.addHost(h)
	}
	d.tasks, d.results = tasks, &resultPrinter{console: v.console, log: logged.log, keepOrder: v.KeepOrder, waiting: map[int64]*task{}}
	return v.dispatch(ctx, d, logged)
}

// interruptibly returns the result of call, or errInterrupted if ctx ends first. In that case call is
// abandoned, since opening or reading a pipe can block forever.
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

func (v *invocation) dispatch(ctx context.Context, d *dispatcher, logged *logState) (int, error) {
	var tick <-chan time.Time
	began := time.Now()
	show := func(t stepCounts, last bool) {
		v.console.showProgress(progressLine(t, logged.skipped.Load(), time.Since(began)), last)
	}
	if v.ShowProgress {
		tick = time.Tick(v.console.progressInterval())
	}
	d.run(ctx, tick, func(t stepCounts) { show(t, false) })
	if v.ShowProgress {
		show(d.counts, true)
	}
	switch {
	case ctx.Err() != nil:
		return 0, fmt.Errorf("%w after %d steps", errInterrupted, d.counts.done)
	case d.haltStatus >= 0:
		return d.haltStatus, d.err
	}
	d.counts.failed += logged.failuresOfEarlierAttempts()
	return d.counts.status(), d.err
}

func (v *invocation) printCommands(ctx context.Context, builder *taskBuilder, tasks <-chan *task) error {
	capacity, err := step.CapacityOf(v.env)
	slots := int64(max(v.slotCount(capacity), 1))
	for err == nil {
		select {
		case <-ctx.Done():
			return errInterrupted
		case t, ok := <-tasks:
			if !ok {
				return nil
			}
			if err = t.err; err == nil {
				err = builder.prepare(t, int(t.order%slots)+1, v.console)
			}
			if err == nil {
				err = t.stdout.flush([]byte(t.command + "\n"))
			}
		}
	}
	return err
}
