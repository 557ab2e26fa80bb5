// Package probe runs jobs whose commands write down what they see: their starts, the files that
// they find, their signals and their exits. A test judges by that, and not by what is reported.
package probe

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

//go:embed probe.sh
var script []byte

// Probe is a job and the folder that its commands write to. Change Job, and Submit it again.
type Probe struct {
	Job
	c   *harness.Cluster
	dir string
}

// New prepares a job without submitting it.
func New(c *harness.Cluster, job Job) *Probe {
	c.T().Helper()
	if job.Groups = slices.Clone(job.Groups); len(job.Groups) == 0 {
		job.Groups = []Group{{}}
	}
	p := &Probe{Job: job, c: c, dir: harness.TempDir(c.T())}
	require.NoError(c.T(), os.WriteFile(filepath.Join(p.dir, "probe.sh"), script, 0o644))
	return p
}

// Submit prepares a job, and submits it.
func Submit(c *harness.Cluster, job Job) *Probe {
	c.T().Helper()
	p := New(c, job)
	p.Submit()
	return p
}

// Submit runs `nomad job run -detach` on the job as it is now.
func (p *Probe) Submit() {
	p.c.T().Helper()
	p.c.Submit(p.HCL())
}

// For returns the same probe for a subtest.
func (p *Probe) For(c *harness.Cluster) *Probe {
	view := *p
	view.c = c
	return &view
}

// Start is one start of a command.
type Start struct {
	PID                int
	Alloc, Node, Group string
	// Index is NOMAD_ALLOC_INDEX, and Attempt is GANG_ATTEMPT, or 0 without the hold.
	Index, Attempt int
	Revision       string
	// Value is what Template gave it.
	Value string
	// Data and Local are the revisions of the commands that last wrote to its alloc/data and local/.
	Data, Local string
}

// Alive reports whether the command still runs.
func (s Start) Alive() bool { return harness.IsAlive(s.PID) }

// AnyAlive reports whether one of the commands still runs.
func AnyAlive(starts []Start) bool { return slices.ContainsFunc(starts, Start.Alive) }

// The kinds of events.
const (
	Started   = "start"
	Signalled = "signal"
	Exited    = "exit"
	// Hooked is the run of a task of Group.Hooks. Its event has no Start.
	Hooked = "hook"
)

// Event is something that a command saw or did. One that is killed leaves no event of that.
type Event struct {
	Start
	Kind string
	// Detail is the signal's name, the exit code or the hook.
	Detail string
}

// Events returns the events of all the job's commands so far, in order.
func (p *Probe) Events() []Event {
	p.c.T().Helper()
	data, _ := os.ReadFile(filepath.Join(p.dir, "events")) // No file, no events.
	var events []Event
	starts := map[string]Start{}
	for line := range strings.Lines(string(data)) {
		line, whole := strings.CutSuffix(line, "\n")
		if !whole {
			break
		}
		fields := strings.Split(line, "\t")
		require.Len(p.c.T(), fields, 3, line)
		pid, kind, detail := fields[0], fields[1], fields[2]
		if kind == Started {
			starts[pid], detail = p.parseStart(pid, detail), ""
		}
		events = append(events, Event{Start: starts[pid], Kind: kind, Detail: detail})
	}
	return events
}

func (p *Probe) parseStart(pid, detail string) Start {
	number := func(text string) int {
		n, err := strconv.Atoi(text)
		require.NoError(p.c.T(), err, detail)
		return n
	}
	f := strings.Split(detail, "|")
	require.Len(p.c.T(), f, 9, detail)
	return Start{
		PID: number(pid), Data: f[0], Local: f[1], Alloc: f[2], Node: f[3], Group: f[4],
		Index: number(f[5]), Attempt: number(f[6]), Revision: f[7], Value: f[8],
	}
}

// Starts returns every start so far, in order.
func (p *Probe) Starts() []Start {
	p.c.T().Helper()
	var starts []Start
	for _, event := range p.Events() {
		if event.Kind == Started {
			starts = append(starts, event.Start)
		}
	}
	return starts
}

// WaitStarts waits until there have been so many starts, and returns them. More fail the test.
func (p *Probe) WaitStarts(total int) []Start {
	p.c.T().Helper()
	var starts []Start
	p.c.Poll(fmt.Sprintf("%d starts of %s", total, p.ID), func() error {
		if starts = p.Starts(); len(starts) < total {
			return p.Explain("there are %+v", starts)
		}
		return nil
	})
	require.Len(p.c.T(), starts, total)
	return starts
}

// Signals returns the names of the signals that a command has had.
func (p *Probe) Signals(start Start) []string {
	p.c.T().Helper()
	var names []string
	for _, event := range p.Events() {
		if event.Start == start && event.Kind == Signalled {
			names = append(names, event.Detail)
		}
	}
	return names
}

// Exit makes commands exit with a code.
func (p *Probe) Exit(code int, starts ...Start) {
	p.c.T().Helper()
	for _, start := range starts {
		pipe, err := os.OpenFile(filepath.Join(p.dir, fmt.Sprint("orders-", start.PID)), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		require.NoError(p.c.T(), err, "the command must still run: %+v", start)
		_, err = fmt.Fprintln(pipe, "leave", code)
		require.NoError(p.c.T(), err)
		require.NoError(p.c.T(), pipe.Close())
	}
}

// WaitReported waits until Nomad's servers know that the commands' tasks run.
func (p *Probe) WaitReported(starts ...Start) {
	p.c.T().Helper()
	for _, start := range starts {
		p.c.Eventually("Nomad to know that "+start.Alloc+" runs", func() bool {
			task := p.c.Alloc(start.Alloc).TaskStates["main"]
			return task != nil && task.State == "running"
		})
	}
}

// SetValue writes the variable of a Template.
func SetValue(c *harness.Cluster, variable, value string) {
	c.T().Helper()
	_, _, err := c.API.Variables().Create(&api.Variable{Path: variable, Items: api.VariableItems{"value": value}}, nil)
	require.NoError(c.T(), err)
}

// Explain returns an error for Poll whose text ends with the job's status. That is only asked for
// when the error is shown.
func (p *Probe) Explain(format string, args ...any) error {
	return explained{p, fmt.Sprintf(format, args...)}
}

type explained struct {
	probe *Probe
	text  string
}

func (e explained) Error() string {
	if e.probe.Plain {
		return e.text
	}
	status, _ := e.probe.c.TryStatus(e.probe.ID) // Without a status, the text has to do.
	return e.text + "; the status is " + status.JSON
}
