package life

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// This file says how many members an array with gang_reuse_members is worth. Starting one costs as much as dozens of
// short tasks do, and long tasks need all the room that they can get. Only a member that has run can tell which it is.

const (
	// quickTask is the longest time for one task at which a member counts toward its array's pace.
	quickTask = 2 * time.Second
	// timePerMember is how much time an array of quick tasks must have left for each member, before it gets more.
	timePerMember = 2 * time.Second
	// longestStart is how long a placed member is given to start its command.
	longestStart = 15 * time.Second
)

// furtherMembers returns how many more derived jobs of a group may be registered. wake is told when that may change.
func (g *Gang) furtherMembers(group jobspec.DerivedGroup, derived []DerivedJob, wake *alarm) int {
	if !g.Job.Spec.Options.ReuseMembers {
		return group.Count
	}
	var untried, tried, wentOn, crowded int
	var quick pace
	inLine := false
	for _, d := range derived {
		switch later := d.laterTask(); {
		case d.Group != group.Group || !d.Active() || d.Paused():
		case d.Phase() != record.Running:
			untried, inLine = untried+1, inLine || d.MayBeReplaced()
		case d.Record.Current.LastTask:
		case later != nil:
			tried, wentOn = tried+1, wentOn+1
			if until := later.Since.Add(shortTask); later.Before.Crowded && later.Before.Took < shortTask && g.Now.Before(until) {
				crowded++
				wake.at(until)
			}
			if until := later.Since.Add(quickTask); g.Now.Before(until) && quick.add(later) {
				wake.at(until)
			}
		case g.Now.Before(d.provenLongAt()):
			untried++
			wake.at(d.provenLongAt())
		default:
			tried++
		}
	}
	left := g.Job.Spec.Size() - g.Record.DerivedJobs.Succeeded.Count() - g.Record.DerivedJobs.Failed.Count()
	// One job in line claims any room that comes free. More would only be registered to lose their tasks.
	if wentOn > 0 && inLine || quick.isEnough(left, tried+untried) {
		return 0
	}
	// Where short tasks wait for a CPU, each further member makes them look longer, and so would call for yet another.
	if 2*crowded > wentOn && tried+untried >= maxWaitingPerGroup {
		return 0
	}
	// The members may double each time that they have been tried.
	return max(maxWaitingPerGroup, tried) - untried
}

// provenLongAt returns when the first task of a running derived job is no longer a quick one.
func (d DerivedJob) provenLongAt() time.Time {
	placed := d.Record.Current.Started
	started := placed.Add(longestStart)
	for _, alloc := range d.AttemptAllocs() {
		for _, task := range alloc.Tasks {
			if !task.Started.IsZero() && task.Started.Before(started) {
				// The node's clock may be behind.
				started = slices.MaxFunc([]time.Time{task.Started, placed}, time.Time.Compare)
			}
		}
	}
	return started.Add(quickTask)
}

// pace is how fast some members get through quick tasks.
type pace struct {
	members        int
	tasksPerSecond float64
	// working is the time that their last tasks ran, and total that with the time between two tasks.
	working, total time.Duration
}

// add counts a member that has gone on to a task, unless the one before wasn't quick.
func (p *pace) add(later *record.LaterTask) (added bool) {
	period := later.Before.Took
	if later.Before.Later {
		period = later.Since.Sub(later.Before.Started)
	}
	if period >= quickTask {
		return false
	}
	p.members, p.working, p.total = p.members+1, p.working+later.Before.Took, p.total+period
	p.tasksPerSecond += 1 / max(period, time.Millisecond).Seconds()
	return true
}

// isEnough reports whether further members would slow down the tasks that are left to some members.
func (p *pace) isEnough(left, members int) bool {
	const few = 4
	// Members that mostly wait for their next tasks have found the controller's limit.
	return p.members >= few && (float64(left)/p.tasksPerSecond < float64(members)*timePerMember.Seconds() || 2*p.working < p.total)
}
