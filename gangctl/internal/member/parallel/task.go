package parallel

import (
	"context"
	"fmt"
	"strings"

	"caravan/gangctl/internal/member/parallel/expand"
	"caravan/gangctl/internal/member/parallel/input"
	"caravan/gangctl/internal/member/step"
)

// task is one step with all that is known about it, from reading its arguments to logging its result.
type task struct {
	seq  int64
	args []string
	// order counts the steps of this run from 0. Unlike seq, it has no gaps after a resume.
	order    int64
	failures int

	// The fields below describe the latest try.
	command        string
	slot           *slot
	stdout, stderr stepOutput
	result         step.Result
	err            error
}

func (t *task) discardOutput() {
	t.stdout.pending.reset()
	t.stderr.pending.reset()
}

// taskBuilder turns the input into tasks, and fills in the command of each.
type taskBuilder struct {
	*Options
	plan               input.Plan
	template, tagLabel *expand.Template
}

func newTaskBuilder(o *Options) (*taskBuilder, error) {
	template, err := expand.Parse(o.Command, expand.Options{Placeholder: o.Replace, QuoteWords: o.Quote, RepeatWord: o.RepeatWord})
	if err != nil {
		return nil, err
	}
	b := &taskBuilder{Options: o, template: template}
	b.plan = input.Plan{Link: o.Link, Columns: o.Columns, SkipEmpty: o.SkipEmpty, RowsPerStep: max(o.MaxArgs, 1)}
	switch {
	case o.Tag != "":
		b.tagLabel = expand.Text(strings.ReplaceAll(o.Tag, `\t`, "\t"), o.Replace)
	case o.TagArgs:
		b.tagLabel = expand.Text("{}", "")
	}
	return b, nil
}

// sendTasks sends a task for each step that is not to be skipped, and then closes the channel. If the
// input is bad, the last task carries the error.
func (b *taskBuilder) sendTasks(ctx context.Context, skip func(seq int64) bool, tasks chan<- *task) {
	defer close(tasks)
	var seq, order int64
	for args, err := range b.plan.Steps() {
		seq++
		if err == nil && skip(seq) {
			continue
		}
		if b.MaxArgs == 0 {
			args = nil
		}
		select {
		case tasks <- &task{seq: seq, args: args, order: order, err: err}:
			order++
		case <-ctx.Done():
			return
		}
	}
}

// prepare sets the command and the outputs of t for a run in the given slot.
func (b *taskBuilder) prepare(t *task, slotNumber int, c *console) error {
	values := expand.Values{Args: t.args, Seq: t.seq, Slot: slotNumber}
	t.command = b.template.Expand(values)
	if len(t.command) > input.MaxValue {
		return fmt.Errorf("the command of step %d has %d bytes, and the limit is %d", t.seq, len(t.command), input.MaxValue)
	}
	t.stdout = stepOutput{console: c, to: c.out, grouping: b.Grouping}
	if b.KeepOrder {
		t.stdout.grouping = ByStep
	}
	if b.tagLabel != nil {
		t.stdout.tag = b.tagLabel.Expand(values) + "\t"
	}
	t.stderr = t.stdout
	t.stderr.to = c.err
	return nil
}
