package loop

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// View is the controller's state between two cycles. It must not be kept.
type View struct{ c *Controller }

// Jobs reports on the jobs of the namespaces that pass: those in line first, in its order.
func (v View) Jobs(namespace func(string) bool) []report.Job {
	jobs := []report.Job{}
	for key, entry := range v.c.mirror.Entries {
		if entry.Job == nil || !namespace(key.Namespace) {
			continue
		}
		// A part that still runs shows for itself if its parent is gone.
		if g := v.c.gangs[key]; g != nil && g.derived() && (v.c.parent(g) != nil || g.Phase() == record.Done) {
			continue
		}
		if job := v.Job(key); job != nil {
			jobs = append(jobs, *job)
		}
	}
	rank := map[report.State]int{report.Running: -3, report.Starting: -2, report.Queued: -1}
	slices.SortFunc(jobs, func(a, b report.Job) int {
		return cmp.Or(rank[a.State]-rank[b.State], cmp.Compare(uint(a.Position-1), uint(b.Position-1)),
			a.Submitted.Compare(b.Submitted), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
	return jobs
}

// Job returns nil for a job that Caravan has nothing to say about.
func (v View) Job(key jobspec.Key) *report.Job {
	c := v.c
	entry := c.mirror.Entry(key)
	out := &report.Job{ID: key.ID, Namespace: key.Namespace, Members: []report.Member{}}
	job, g := entry.Job, c.gangs[key]
	if job == nil {
		return c.reportRemoved(key, out)
	}
	out.Name, out.Type, out.Priority, out.Submitted = job.Name, job.Type, job.Priority, job.Submitted
	switch {
	case g != nil && g.held() && g.Record != nil && g.Record.CreateIndex != g.Job.CreateIndex:
		out.State, out.Reason = report.Queued, "1 earlier job with this ID has yet to be cleared away"
	case g != nil && g.held():
		c.reportGang(g, out)
	case g != nil && g.Record != nil && g.Record.Unheld:
		out.State, out.Reason, out.Ended = report.State(g.Record.Outcome), g.Record.Reason, g.Record.Ended
	case c.unreadableRecord(key) != "":
		out.State, out.Reason = report.Invalid, c.unreadableRecord(key)
	case len(job.IgnoredOptions) > 0:
		out.State = plainOutcome(job, entry.Allocs)
		out.Warnings = []string{fmt.Sprintf("the job has %s but not the hold, so Nomad places it alone and the keys do nothing: "+
			"add the hold, or submit it with gangctl run", strings.Join(job.IgnoredOptions, ", "))}
	default:
		return nil
	}
	return out
}

// reportRemoved is for a job that Nomad doesn't have.
func (c *Controller) reportRemoved(key jobspec.Key, out *report.Job) *report.Job {
	ending := c.history.Find(key)
	if g := c.gangs[key]; g != nil && g.Record != nil && !g.Record.Unheld && !g.InHistory() {
		if g.Record.Phase != record.Done {
			out.State, out.Attempt, out.Reason = report.Running, g.Record.Attempt, "Nomad no longer has the job, and its result is being read"
			return out
		}
		ending = new(g.Record.Ending())
	}
	if plain := c.history.FindPlain(key); plain != nil && (ending == nil || plain.Ended.After(ending.Ended)) {
		ending = plain
		ending.Reason = "it had no hold, and Nomad no longer has it"
	}
	if ending == nil {
		return nil
	}
	out.State, out.Ended, out.ExitCode, out.Attempt, out.Restarts = report.State(ending.Outcome), ending.Ended, ending.ExitCode, ending.Attempt, ending.Restarts
	out.Reason = cmp.Or(ending.Reason, "Nomad no longer has the job")
	return out
}

func (c *Controller) reportGang(g *gang, out *report.Job) {
	d, r := c.describe(g), g.Record
	if r == nil {
		r = g.EditRecord()
	}
	out.Queue, out.Priority, out.WalltimeSeconds = cmp.Or(d.gang.Queue, r.Current.Queue), d.gang.Priority, d.gang.Walltime
	out.Attempt, out.Restarts, out.Submitted = r.Attempt, r.Restarts, r.Submitted
	for _, past := range r.PastAttempts {
		out.Attempts = append(out.Attempts, report.Attempt(past))
	}
	out.Size, out.Warnings = d.spec.Size(), slices.Clone(d.warnings)
	for _, group := range d.gang.Groups {
		for _, variant := range group.Variants[:min(1, len(group.Variants))] {
			for _, share := range variant.Shares {
				out.GPUMilli += share.Milli * group.Count
			}
		}
	}
	switch g.Phase() {
	case record.Queued:
		c.reportWait(g, r, out)
	case record.Starting:
		out.State, out.Attempt = report.Starting, r.Attempt+1
		out.Reason = fmt.Sprintf("%d members are placed, and wait at the gate", len(g.AttemptAllocs()))
	case record.Running:
		c.reportRunning(g, out)
	case record.Stopping:
		out.State, out.Reason = report.Queued, r.Reason+"; "+c.stoppingDelay(g)
	case record.Done:
		out.State, out.Reason, out.ExitCode = report.State(r.Outcome), r.Reason, r.Current.ExitCode
		out.Started, out.Ended, out.Members = r.Current.Started, r.Ended, c.reportMembers(g)
		if problem := g.Problem(); problem != nil && g.Job.Spec.Fingerprint != r.Fingerprint {
			out.Warnings = append(out.Warnings, "the jobspec submitted last is invalid and never ran; the outcome is that of the one before: "+problem.Error())
		}
	}
	if len(out.Members) > 0 {
		out.Warnings = append(out.Warnings, c.placedWarnings(g)...)
	} else if out.State == report.Queued || out.State == report.Starting {
		out.Warnings = append(out.Warnings, c.waitingWarnings(d)...)
	}
	out.Warnings = append(out.Warnings, sharedGPUWarnings(d, out.Members)...)
	if r.DerivedJobs != nil {
		out.Started = r.Current.Started
		c.reportFamily(g, out)
	}
	if g.derived() {
		out.Parent = g.part.Parent.ID
	}
	if g.trouble != nil && g.Phase() != record.Queued {
		out.Warnings = append(out.Warnings, "the controller is retrying: "+g.trouble.Error())
	}
}

func (c *Controller) reportRunning(g *gang, out *report.Job) {
	out.State, out.Started, out.Members = report.Running, g.Record.Current.Started, c.reportMembers(g)
	if !g.RanCommands() {
		out.State, out.Started = report.Starting, time.Time{}
	}
	out.Reason = cmp.Or(g.DisconnectionStatus(), g.PreparationStatus(), shrinkage(g))
	if g.AwaitsDrainTurn {
		out.Reason = "1 member is on a draining node, and moves when the migrate block allows"
	}
	out.Warnings = append(out.Warnings, g.DiskWarnings()...)
	if problem := g.Problem(); problem != nil {
		out.Warnings = append(out.Warnings, "the jobspec submitted last is invalid, so the one before runs on: "+problem.Error())
	}
}

// shrinkage says why a gang has fewer members than it asks for, if it was shrunk.
func shrinkage(g *gang) string {
	current, members := &g.Record.Current, len(g.Members())
	if current.ShrinkReason == "" || members == g.Spec().Size() {
		return ""
	}
	text := fmt.Sprintf("%d of %d members run; %s", members, g.Spec().Size(), current.ShrinkReason)
	if leaving := len(g.SurplusAllocs()); leaving > 0 {
		text += fmt.Sprintf("; it waits for %d more to exit", leaving)
	}
	return text
}

// stoppingDelay says what keeps an attempt from being over.
func (c *Controller) stoppingDelay(g *gang) string {
	current := &g.Record.Current
	live := slices.DeleteFunc(slices.Clone(g.Allocs), func(a *nomad.Alloc) bool { return !a.Live() })
	text := fmt.Sprintf("it waits for %d of its members to exit", len(live))
	switch {
	case len(live) == 0 && g.AwaitsGPUFault():
		return fmt.Sprintf("a faulty GPU could be reported for another %.0f s", time.Until(current.GPUFaultDeadline).Seconds())
	case g.DisconnectionStatus() != "":
		return g.DisconnectionStatus()
	case slices.ContainsFunc(live, c.stuckInDownload):
		return text + ", and Nomad can't interrupt a download"
	case time.Now().Before(current.StopAt):
		return fmt.Sprintf("%s, which have another %.0f s to save after %s", text, time.Until(current.StopAt).Seconds(), current.GraceSignal)
	}
	return text
}

func (c *Controller) reportWait(g *gang, r *record.Record, out *report.Job) {
	d := c.describe(g)
	wait, waiting := c.decision.Waits()[d.gang.ID]
	out.State, out.Position, out.ExpectedStart, out.Lacks = report.Queued, wait.Position, moment(wait.ExpectedStart), wait.Lacks
	switch {
	case g.Job.Stop:
		out.State, out.Reason = report.Cancelled, "the job was stopped"
		return
	case d.problem != nil:
		out.State, out.Reason = report.Invalid, d.problem.Error()
		return
	case d.spec.Kind == jobspec.Launcher:
		out.State, out.Reason = report.Running, "each of its launches is queued as a job of its own"
	case c.offline:
		out.Reason = fmt.Sprintf("no controller answered, so none of its %d members is being placed", out.Size)
	case g.trouble != nil:
		out.Reason = fmt.Sprintf("0 of %d members are placed, and the controller is retrying: %v", out.Size, g.trouble)
	case g.overflow:
		out.Reason = fmt.Sprintf("%d jobs wait, and max_waiting lets %d into the line: this one enters when others of its namespace have left",
			c.waiting, c.config.MaxWaiting)
	case g.refusal != nil && g.refusal.reason != "":
		out.Reason = g.refusal.reason
	case g.AwaitsPredecessorExit:
		out.Reason = "0 of 1 members can start until the one that it replaces has exited"
	case waiting && time.Now().Before(g.notBefore()) && wait.Position == 0:
		out.Reason = fmt.Sprintf("%s, for another %.0f s", wait.Reason, math.Ceil(time.Until(g.notBefore()).Seconds()))
	case waiting:
		out.Reason = wait.Reason
	case g.DisconnectionStatus() != "":
		out.Reason = g.DisconnectionStatus()
	case out.Size == 0:
		out.Reason = "every group has a count of 0"
	case g.HoldsResources():
		out.Reason = fmt.Sprintf("0 of %d members can start until those of an earlier version have exited", out.Size)
	default:
		out.Reason = fmt.Sprintf("%d of %d members fit, and are next to be admitted", out.Size, out.Size)
	}
	if r.Reason != "" {
		out.Reason += "; last time, " + r.Reason
	}
}

func (c *Controller) reportMembers(g *gang) []report.Member {
	members := []report.Member{}
	for _, m := range g.Members() {
		if m.Alloc != nil {
			members = append(members, c.reportMember(g, m))
		}
	}
	slices.SortFunc(members, func(a, b report.Member) int { return a.Rank - b.Rank })
	return members
}

func (c *Controller) reportMember(g *gang, m life.Member) report.Member {
	out := report.Member{
		Group: m.Group, Rank: m.Rank, Node: m.Alloc.NodeID, AllocID: m.Alloc.ID, Status: m.Alloc.Status, Job: g.key.ID,
		GPUs: []report.Share{},
	}
	switch g.Interruption(m) {
	case life.Stopped:
		out.Status = report.MemberStopped
	case life.Killed:
		out.Status = report.MemberKilled
	case life.NotInterrupted:
	}
	if group := g.SpecGroup(m.SpecIndex); group != nil {
		out.Group, out.Tasks = group.Name, group.MainTasks()
	}
	if node := c.mirror.Nodes[m.Alloc.NodeID]; node != nil {
		out.Node = node.Name
	}
	for _, b := range m.Alloc.Holdings.GPUs {
		out.GPUs = append(out.GPUs, report.Share{UUID: b.UUID, Milli: b.Milli})
	}
	return out
}
