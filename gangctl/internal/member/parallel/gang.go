package parallel

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"caravan/gangctl/internal/member/peers"
	"caravan/gangctl/internal/member/step"
)

// staysOnThisMember reports whether this run is nested in a step and must keep to the resources that
// the step booked. Asking the gang for more could deadlock, since waiting parent steps may hold all
// that it has.
func (v *invocation) staysOnThisMember() bool {
	return v.env.Get(step.EnvLocal) != "" || v.env.Get(step.EnvHoldsGPUs) != "" ||
		v.env.Get(step.EnvHoldsCPUs) != "" && v.Need.Milli == 0
}

// runInGang hands out the steps if this member leads the gang, and otherwise runs the leader's steps.
// A run that is nested in a step always hands out its own.
func (v *invocation) runInGang(ctx context.Context, builder *taskBuilder, g *peers.Gang) (int, error) {
	if v.env.Get(step.EnvDepth) != "" {
		if v.env.Get(step.EnvHoldsCPUs) != "" {
			v.Need.CPUs = 0
		}
		pool := newMemberPool(v, g)
		defer pool.close()
		return v.runSteps(ctx, builder, pool.findHosts)
	}
	if v.DryRun && !g.IsLeader() {
		return 0, nil
	}
	if v.DryRun {
		return v.runSteps(ctx, builder, nil)
	}
	server, err := g.Serve(ctx, true)
	if err != nil {
		return 0, err
	}
	if !g.IsLeader() {
		return 0, v.serveLeader(ctx, server)
	}
	pool := newMemberPool(v, g)
	status, err := v.runSteps(ctx, builder, pool.findHosts)
	pool.close()
	// After a checkpoint signal the members leave by themselves.
	if ctx.Err() == nil && !step.CheckpointOf(v.env).Begun() {
		pool.release(ctx)
	}
	server.Stop()
	return status, errors.Join(err, server.Wait())
}

// serveLeader runs steps for the leader until its run is over. Failed steps are no error here, since
// the leader reports them.
func (v *invocation) serveLeader(ctx context.Context, server *peers.Server) error {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		// The program that feeds this one would otherwise die of SIGPIPE, and fail the member.
		if v.stdinSources() > 0 && !isTerminal(v.stdin) {
			_, _ = io.Copy(io.Discard, v.stdin)
		}
	}()
	server.LeaveAtCheckpoint(ctx)
	if err := server.WaitForRelease(ctx, v.MemberWait); err != nil {
		v.console.warnf("%v", err)
	}
	err := server.Wait()
	select {
	case <-drained:
	case <-time.After(5 * time.Second):
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return errInterrupted
	}
	return err
}

func (v *invocation) workingDir() (string, error) {
	if v.Dir != "" {
		return v.Dir, nil
	}
	return os.Getwd()
}
