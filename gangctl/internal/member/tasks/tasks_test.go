package tasks

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/report"
)

// try is what comes of one request.
type try string

const (
	answered    try = "answered"
	unreachable try = "unreachable"
	lost        try = "lost"
	refused     try = "refused"
)

// scriptedController repeats its last try for ever.
type scriptedController struct {
	tries   []try
	reached bool
}

func (c *scriptedController) NextTask(context.Context, report.TaskDone) (report.NextTask, bool, error) {
	now := c.tries[0]
	if len(c.tries) > 1 {
		c.tries = c.tries[1:]
	}
	if c.reached = c.reached || now == lost; now == answered {
		return report.NextTask{Index: 7}, false, nil
	}
	return report.NextTask{}, now != refused, errors.New(string(now))
}

func (c *scriptedController) MayHaveReached() bool { return c.reached }

func TestAMemberIsSureOnlyIfItCannotHaveAnotherTask(t *testing.T) {
	stop := report.NextTask{Stop: true}
	for _, c := range []struct {
		tries  []try
		signal os.Signal
		next   report.NextTask
		unsure bool
	}{
		{tries: []try{answered}, next: report.NextTask{Index: 7}},
		{tries: []try{unreachable}, next: stop},
		{tries: []try{refused}, next: stop},
		{tries: []try{lost, unreachable, unreachable, answered}, next: report.NextTask{Index: 7}},
		{tries: []try{lost, refused}, next: stop, unsure: true},
		{tries: []try{lost, unreachable}, next: stop, unsure: true},
		{tries: []try{lost, unreachable}, signal: syscall.SIGTERM, next: stop, unsure: true},
		{tries: []try{lost, answered}, signal: syscall.SIGINT, next: stop, unsure: true},
		{tries: []try{lost, answered}, signal: syscall.SIGUSR1, next: report.NextTask{Index: 7}},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := &member{controller: &scriptedController{tries: c.tries}, signals: make(chan os.Signal, 1)}
			if c.signal != nil {
				m.signals <- c.signal
			}
			next, sure := m.ask(report.TaskDone{})
			assert.Equal(t, c.next, next, c)
			assert.Equal(t, !c.unsure, sure, c)
		})
	}
}

func TestAMachineIsCrowdedFromTwiceItsCPUsOn(t *testing.T) {
	const twoCPUs = "cpu  9 9\ncpu0 5 5\ncpu1 4 4\nintr 7 0\n"
	assert.False(t, isCrowded(twoCPUs+"procs_running 4\nprocs_blocked 9\n"))
	assert.True(t, isCrowded(twoCPUs+"procs_running 5\n"))
	assert.False(t, isCrowded(""))
}

func TestMemoryKillsAreReadFromTheKernelsCounters(t *testing.T) {
	assert.Equal(t, "3", memoryKillsIn("drop_slab 0\noom_kill 3\nnuma_pte_updates 7\n"))
	assert.Regexp(t, `^\d+$`, memoryKills())
}
