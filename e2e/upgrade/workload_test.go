package upgrade_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

// controllerConfig has a queue for the jobs of whole GPUs, and one whose jobs all end before the upgrade.
const controllerConfig = `
restart_delay = "200ms"
queue "default" {}
queue "whole" {}
queue "ended" {}
`

// gpusByNode has room for one gang of wholeGPUs, in two members, and one further GPU for all fractions.
var gpusByNode = []int{2, 3}

const (
	wholeGPUs    = 4
	arrayMembers = 6
)

// writesLogs is a probe.Group.Then whose command prints a line when it starts, and one when it exits.
const writesLogs = `echo "start of rank $GANG_RANK in attempt $GANG_ATTEMPT"; trap 'echo "exit of rank $GANG_RANK"' EXIT`

type meta = map[string]string

// workload is the jobs that the released programs leave to the current ones.
type workload struct {
	// Of the jobs that have ended, Nomad still has failed. collected is only in Caravan's history.
	collected, failed *probe.Probe
	// Of the running gangs, whole is in its first attempt, and fractions in its second.
	whole, fractions *probe.Probe
	// array has one member that has succeeded, two that run, and three that have yet to start.
	// Each member adds its rank to ranksFile.
	array     *probe.Probe
	ranksFile string
	// The services are one with a sticky disk, a gang under another driver, and independent replicas.
	sticky, rawExec, replicas *probe.Probe
	// inLine wait for the GPUs of whole, and are in the order in which they must start.
	inLine []*probe.Probe
	// dependent waits for whole and collected to succeed.
	dependent *probe.Probe
}

func (w *workload) running() []*probe.Probe {
	return []*probe.Probe{w.whole, w.fractions, w.array, w.sticky, w.rawExec, w.replicas}
}

func (w *workload) all() []*probe.Probe {
	return slices.Concat(w.running(), w.inLine, []*probe.Probe{w.dependent, w.collected, w.failed})
}

func submit(c *harness.Cluster, job probe.Job, group probe.Group) *probe.Probe {
	c.T().Helper()
	job.Groups = []probe.Group{group}
	return probe.Submit(c, job)
}

// startWorkload returns when nothing more happens to the jobs unless the test makes it.
func startWorkload(c *harness.Cluster) *workload {
	w := &workload{ranksFile: filepath.Join(harness.TempDir(c.T()), "ranks")}
	probe.SetValue(c, "nomad/jobs/whole", "a")
	w.whole = submit(c, probe.Job{ID: "whole", Meta: meta{"gang_queue": "whole"}},
		probe.Group{Count: 2, Milli: 2000, Then: writesLogs, InTask: probe.Template("nomad/jobs/whole")})
	c.WaitState(w.whole.ID, "starting", "running")

	w.collected = submit(c, probe.Job{ID: "collected", Meta: meta{"gang_queue": "ended"}}, probe.Group{Milli: 100})
	w.array = submit(c, probe.Job{ID: "array", Meta: meta{"gang_mode": "independent", "gang_max_parallel": "2"}},
		probe.Group{Count: arrayMembers, Milli: 100, Then: fmt.Sprintf("echo $GANG_RANK >>%s", w.ranksFile)})
	w.startServices(c)
	w.fillLine(c)
	w.array.Exit(0, w.array.WaitStarts(2)[0])
	w.collected.Exit(0, w.collected.WaitStarts(1)...)
	c.WaitReason(w.array.ID, "running", "1 have succeeded")
	c.EndsAs(w.collected.ID, "succeeded")
	c.Collect(w.collected.ID)

	// These come after the collection, which would take their ended allocations and logs.
	w.failed = submit(c, probe.Job{ID: "failed", Meta: meta{"gang_queue": "ended", "gang_max_restarts": "0"}},
		probe.Group{Then: writesLogs + "; leave 7"})
	w.fractions = submit(c, probe.Job{ID: "fractions", Meta: meta{"gang_max_restarts": "2"}}, probe.Group{Count: 2, Milli: 250, Then: writesLogs})
	firstAttempt := w.fractions.WaitStarts(2)
	c.WaitAttempt(w.fractions.ID, 1)
	w.fractions.Exit(1, firstAttempt[0])
	c.EndsAs(w.failed.ID, "failed")
	c.WaitAttempt(w.fractions.ID, 2)

	for job, starts := range map[*probe.Probe]int{w.whole: 2, w.fractions: 4, w.array: 3, w.sticky: 1, w.rawExec: 2, w.replicas: 2} {
		job.WaitStarts(starts)
		job.WaitReported(alive(job)...)
		c.WaitStatus(job.ID, "no pending member", func(s harness.Status) bool {
			return s.State == "running" && !slices.Contains(s.MemberStatuses(), "pending")
		})
	}
	return w
}

func (w *workload) startServices(c *harness.Cluster) {
	w.sticky = submit(c, probe.Job{ID: "sticky", Type: "service"}, probe.Group{InGroup: "ephemeral_disk { sticky = true }"})
	w.rawExec = submit(c, probe.Job{ID: "raw-exec", Type: "service"}, probe.Group{Count: 2, Driver: "raw_exec"})
	w.replicas = submit(c, probe.Job{ID: "replicas", Type: "service", Meta: meta{"gang_mode": "independent"}},
		probe.Group{Count: 2, InGroup: `update { min_healthy_time = "1s" }`})
}

// fillLine submits the waiting jobs. Their order is neither that of their names nor that of their
// submission, and rests on a priority that only the controller's record has.
func (w *workload) fillLine(c *harness.Cluster) {
	waiting := func(id string) *probe.Probe {
		return submit(c, probe.Job{ID: id, Priority: 30, Meta: meta{"gang_queue": "whole"}}, probe.Group{Count: 2, Milli: 2000})
	}
	older := waiting("older")
	newer := waiting("newer")
	promoted := waiting("promoted")
	c.WaitState(promoted.ID, "queued")
	c.Gangctl("update", "-priority", "40", promoted.ID)
	w.inLine = []*probe.Probe{promoted, older, newer}
	w.dependent = submit(c, probe.Job{ID: "dependent", Meta: meta{"gang_after_success": "whole,collected"}}, probe.Group{Then: "leave 0"})
}

// alive returns the starts of a job whose commands still run.
func alive(job *probe.Probe) []probe.Start {
	events := job.Events()
	return slices.DeleteFunc(job.Starts(), func(start probe.Start) bool {
		// Another process may by now have the ID of a command that exited.
		exited := slices.ContainsFunc(events, func(e probe.Event) bool { return e.Start == start && e.Kind == probe.Exited })
		return exited || !start.Alive()
	})
}

// runNewGang runs a gang with a template to prepare, and returns when it has given its GPUs back. By
// then the controller has judged all older jobs, and has shown that it works with the present plugins.
func runNewGang(c *harness.Cluster, id string) {
	c.T().Helper()
	probe.SetValue(c, "nomad/jobs/"+id, "a")
	gang := submit(c, probe.Job{ID: id}, probe.Group{Count: 2, Then: "leave 0", InTask: probe.Template("nomad/jobs/" + id)})
	c.EndsAs(id, "succeeded")
	require.Len(c.T(), gang.Starts(), 2)
	c.Eventually(id+" to hold no GPUs", func() bool { return !strings.Contains(c.Gangctl("gpus", "-json"), `"`+id+`"`) })
}
