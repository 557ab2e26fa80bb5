package jobspec

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// This file has what a jobspec says about restarting, replacing and moving its members. Nomad would do those
// things to one member alone, so an admitted job has most of them turned off.

// KeepsDisk reports whether a member's next allocation is to have the data of the one before.
func (g *Group) KeepsDisk() bool {
	return g.MigratesDisk() || g.Source.EphemeralDisk != nil && valueOr(g.Source.EphemeralDisk.Sticky, false)
}

// MigratesDisk reports whether that data is to follow a member to another node.
func (g *Group) MigratesDisk() bool {
	return g.Source.EphemeralDisk != nil && valueOr(g.Source.EphemeralDisk.Migrate, false)
}

// OutlastsDisconnection reports whether a member whose node doesn't answer is waited for, and
// never replaced.
func (g *Group) OutlastsDisconnection() bool {
	//nolint:staticcheck // Nomad 1.9 still has the older setting.
	return g.Source.Disconnect != nil && !valueOr(g.Source.Disconnect.Replace, true) || valueOr(g.Source.PreventRescheduleOnLost, false)
}

// neverRetries reports whether a group turns off both of Nomad's ways to run a failed task again.
func neverRetries(job *api.Job, group *api.TaskGroup) bool {
	// Most jobs end here, before the defaults are worked out.
	if reschedule := cmp.Or(group.ReschedulePolicy, job.Reschedule); reschedule == nil || valueOr(reschedule.Attempts, 0) != 0 {
		return false
	}
	p := policiesOf(job, group)
	if p.reschedule == nil || *p.reschedule.Attempts != 0 || *p.reschedule.Unlimited {
		return false
	}
	for i, task := range group.Tasks {
		if restart := p.restarts[i]; task.Lifecycle.Empty() && (*restart.Attempts != 0 || *restart.Mode != "fail") {
			return false
		}
	}
	return true
}

// RestartsInPlace reports whether a task that Nomad is asked to restart, as for a changed template,
// may do so in its allocation. The main tasks of several members start and stop together. A member that is reused would
// begin with its first task again.
func (s *Spec) RestartsInPlace(group *Group, task string) bool {
	return s.Size() == 1 && !s.Options.ReuseMembers || !slices.Contains(group.MainTasks(), task)
}

// MovedByController reports whether Nomad's drainer must be kept from moving the job's only member. That is so
// for a replica, which must take turns with its siblings, and for a service whose disk is to follow it.
func (s *Spec) MovedByController() bool {
	return s.Service() && s.Size() == 1 && len(s.Groups) == 1 && (s.Derived() || s.Groups[0].MigratesDisk())
}

// disableSelfHealing turns off what makes Nomad restart, replace or update one member alone.
func (s *Spec) disableSelfHealing(e editor, group *Group) {
	e.set("RestartPolicy", noRestarts(group.Source.RestartPolicy))
	for _, task := range group.Source.Tasks {
		e.at("Tasks", task.Name).set("RestartPolicy", noRestarts(task.RestartPolicy))
	}
	e.set("ReschedulePolicy", object{"Attempts": 0, "Unlimited": false})
	e.clear("Scaling")
	if !group.OutlastsDisconnection() {
		e.clear("MaxClientDisconnect")
		if e.target["Disconnect"] != nil {
			e.at("Disconnect").set("LostAfter", 0)
		}
	}
	// A replica keeps its deployment, which tells the controller when it is healthy.
	if s.Service() && !s.Derived() {
		e.set("Update", noDeployments())
	}
	if s.MovedByController() {
		e.child("Migrate").set("MaxParallel", 0)
	}
}

func noDeployments() *api.UpdateStrategy {
	off := api.DefaultUpdateStrategy()
	// Nomad refuses a kill_timeout that is longer than a progress deadline.
	*off.MaxParallel, *off.ProgressDeadline = 0, 0
	return off
}

// noRestarts returns a restart policy that never restarts a failed task. It keeps render_templates, which
// applies to a restart that Nomad is asked for.
func noRestarts(asked *api.RestartPolicy) object {
	return object{"Attempts": 0, "Mode": "fail", "RenderTemplates": valueOr(asked, api.RestartPolicy{}).RenderTemplates}
}
