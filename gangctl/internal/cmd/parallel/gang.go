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

// confined reports whether the steps must stay within what the step that runs this command booked.
// Asking the gang for more of the same could deadlock, with all of it held by waiting parents.
func (v *invocation) confined() bool {
	return v.env.Get(step.EnvLocal) != "" || v.env.Get(step.EnvHoldsGPUs) != "" ||
		v.env.Get(step.EnvHoldsCPUs) != "" && v.need.Milli == 0
}

// inGang leads or serves, as the member's place says. A nested run always leads.
func (v *invocation) inGang(ctx context.Context, r *recipe, g *peers.Gang) (int, error) {
	if v.env.Get(step.EnvDepth) != "" {
		if v.env.Get(step.EnvHoldsCPUs) != "" {
			v.need.CPUs = 0
		}
		c := newCrew(v, g)
		defer c.disband()
		return v.lead(ctx, r, c.gather)
	}
	if v.dryRun && !g.Leads() {
		return 0, nil
	}
	if v.dryRun {
		return v.lead(ctx, r, nil)
	}
	server, err := g.Serve(ctx, true)
	if err != nil {
		return 0, err
	}
	if !g.Leads() {
		return 0, v.follow(ctx, server)
	}
	c := newCrew(v, g)
	status, err := v.lead(ctx, r, c.gather)
	c.disband()
	// After a checkpoint signal the members leave by themselves.
	if ctx.Err() == nil && !step.CheckpointOf(v.env).Begun() {
		c.release(ctx)
	}
	server.Stop()
	return status, errors.Join(err, server.Wait())
}

// follow serves one run. It succeeds whatever the steps did, since the leader reports that.
func (v *invocation) follow(ctx context.Context, server *peers.Server) error {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		// The program that feeds this one would otherwise die of SIGPIPE, and fail the member.
		if v.stdinSources() > 0 && !isTerminal(v.stdin) {
			_, _ = io.Copy(io.Discard, v.stdin)
		}
	}()
	server.LeaveAtCheckpoint(ctx)
	if err := server.Follow(ctx, v.memberWait); err != nil {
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
	if v.dir != "" {
		return v.dir, nil
	}
	return os.Getwd()
}
