package parallel

import (
	"context"
	"fmt"
	"strings"

	"caravan/gangctl/internal/member/parallel/expand"
	"caravan/gangctl/internal/member/parallel/input"
	"caravan/gangctl/internal/member/step"
)

// task is a step on its way from the input to the log.
type task struct {
	seq  int64
	args []string
	// order counts the steps of this run from 0. Unlike seq, it has no gaps after a resume.
	order    int64
	failures int

	// The rest describes the latest run.
	command        string
	slot           *slot
	stdout, stderr stream
	result         step.Result
	err            error
}

func (t *task) discardOutput() {
	t.stdout.held.reset()
	t.stderr.held.reset()
}

// recipe makes tasks of the input, and commands of tasks.
type recipe struct {
	*options
	plan               input.Plan
	template, tagLabel *expand.Template
}

func newRecipe(o *options) (*recipe, error) {
	template, err := expand.Parse(o.command, expand.Options{Whole: o.replace, QuoteWords: o.quote, RepeatWord: o.repeatWord})
	if err != nil {
		return nil, err
	}
	r := &recipe{options: o, template: template}
	r.plan = input.Plan{Link: o.link, Columns: o.columns, SkipEmpty: o.skipEmpty, RowsPerStep: max(o.maxArgs, 1)}
	switch {
	case o.tag != "":
		r.tagLabel = expand.Text(strings.ReplaceAll(o.tag, `\t`, "\t"), o.replace)
	case o.tagArgs:
		r.tagLabel = expand.Text("{}", "")
	}
	return r, nil
}

// feed sends the tasks that skip lets through, and closes the channel. An error comes as a last task.
func (r *recipe) feed(ctx context.Context, skip func(seq int64) bool, tasks chan<- *task) {
	defer close(tasks)
	var seq, order int64
	for args, err := range r.plan.Steps() {
		if seq++; err == nil && skip(seq) {
			continue
		}
		if r.maxArgs == 0 {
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

// prepare readies t to run in a slot.
func (r *recipe) prepare(t *task, slotNumber int, c *console) error {
	values := expand.Values{Args: t.args, Seq: t.seq, Slot: slotNumber}
	t.command = r.template.Expand(values)
	if len(t.command) > input.MaxValue {
		return fmt.Errorf("the command of step %d has %d bytes, and the limit is %d", t.seq, len(t.command), input.MaxValue)
	}
	t.stdout = stream{console: c, to: c.out, grouping: r.grouping}
	if r.keepOrder {
		t.stdout.grouping = byStep
	}
	if r.tagLabel != nil {
		t.stdout.tag = r.tagLabel.Expand(values) + "\t"
	}
	t.stderr = t.stdout
	t.stderr.to = c.err
	return nil
}
