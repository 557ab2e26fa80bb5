package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Refusal is an error that is the caller's to mend.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Update changes a job's walltime, priority or queue for the rest of its run.
func (c *Controller) Update(ctx context.Context, key jobspec.Key, update report.Update) (err error) {
	errAsk := c.ask(ctx, func() { err = c.update(ctx, key, update) })
	return errors.Join(errAsk, err)
}

func (c *Controller) update(ctx context.Context, key jobspec.Key, update report.Update) error {
	g := c.gangs[key]
	switch {
	case g == nil || !g.held():
		return Refusal(fmt.Sprintf("there is no held job %s", key))
	case c.parent(g) != nil:
		return Refusal(fmt.Sprintf("job %s is a part of %s: update that", key, g.part.Parent))
	case g.Job.Spec.Kind == jobspec.Launcher:
		return Refusal(fmt.Sprintf("job %s only launches others: update a launch, or submit a changed jobspec", key))
	case g.Phase() == record.Done:
		return Refusal(fmt.Sprintf("job %s has ended", key))
	case update.Priority != nil && (*update.Priority < 1 || *update.Priority > 100):
		return Refusal(fmt.Sprintf("the priority is %d: give one from 1 to 100", *update.Priority))
	case update.Walltime != nil && *update.Walltime < 0:
		return Refusal("the walltime is negative: give a length of time, or 0 for none")
	}
	r := g.EditRecord()
	if update.Walltime != nil {
		r.Overrides.Walltime, r.Current.Warned = update.Walltime, false
	}
	if update.Priority != nil {
		r.Overrides.Priority = update.Priority
	}
	if update.Queue != nil {
		r.Overrides.Queue = update.Queue
	}
	d := c.describeSpec(g, r.Overrides)
	if d.problem != nil {
		return Refusal(d.problem.Error())
	}
	if update.Queue != nil {
		if err := c.checkMove(g, d); err != nil {
			return err
		}
	}
	c.wakeAt(time.Now())
	c.work(ctx, []task{c.acts(g, &life.Action{Save: r})})
	return g.trouble
}
