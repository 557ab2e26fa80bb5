package parallel

import (
	"cmp"
	"context"
	"io"

	"caravan/gangctl/internal/member/step"
)

// executor runs one step at a time, as step.Runner does.
type executor interface {
	Run(ctx context.Context, spec step.Spec, stdout, stderr io.Writer) (step.Result, error)
	AwaitRoom(ctx context.Context) error
}

// host is a machine or a member that has joined a run.
type host struct {
	// name is what the job log shows.
	name      string
	executors []executor
	lost      bool
}

// slot is a place for one running step.
type slot struct {
	executor
	host *host
	// index counts within the host from 0, and number within the run from 1.
	index, number int
	uses          int64
}

// slotCount returns how many steps a member with this capacity runs at once. 0 means that none fits.
func (o *Options) slotCount(c step.Capacity) int {
	limit := c.CPUs
	switch {
	case o.Jobs != nil:
		limit = o.Jobs(c.CPUs)
	case o.Need != step.Need{}:
		limit = MaxSlots
	}
	return c.Fits(o.Need, limit)
}

// idleSlots is a heap of the free slots. It yields every host's first slot before any host's second,
// and among those the least used.
type idleSlots []*slot

func (s idleSlots) Len() int      { return len(s) }
func (s idleSlots) Swap(i, j int) { s[i], s[j] = s[j], s[i] }

func (s idleSlots) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(s[i].index, s[j].index), cmp.Compare(s[i].uses, s[j].uses), cmp.Compare(s[i].number, s[j].number)) < 0
}

func (s *idleSlots) Push(x any) { *s = append(*s, x.(*slot)) }

func (s *idleSlots) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
