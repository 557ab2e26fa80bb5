package jobspec

import (
	"cmp"
	"reflect"
	"sync"

	"github.com/hashicorp/nomad/api"
)

// This file has the differences in the blocks that say when Nomad restarts, replaces or moves a member.

// policies holds those blocks of a group, with what it inherits from its job and with Nomad's defaults. No
// field is nil, except that a batch job has no update and no migrate.
type policies struct {
	// restarts has an entry for each task.
	restarts   []*api.RestartPolicy
	reschedule *api.ReschedulePolicy
	update     *api.UpdateStrategy
	migrate    *api.MigrateStrategy
}

// policiesOf has Nomad's library fill in copies of the blocks, as a server does.
func policiesOf(job *api.Job, source *api.TaskGroup) policies {
	group := &api.TaskGroup{
		RestartPolicy: source.RestartPolicy, ReschedulePolicy: source.ReschedulePolicy.Copy(),
		Update: source.Update.Copy(), Migrate: source.Migrate.Copy(),
	}
	for _, task := range source.Tasks {
		group.Tasks = append(group.Tasks, &api.Task{RestartPolicy: task.RestartPolicy})
	}
	copied := &api.Job{
		Type: new(cmp.Or(valueOr(job.Type, ""), api.JobTypeService)), TaskGroups: []*api.TaskGroup{group},
		Reschedule: job.Reschedule, Update: job.Update.Copy(), Migrate: job.Migrate,
	}
	copied.Canonicalize()
	p := policies{reschedule: group.ReschedulePolicy, update: group.Update, migrate: group.Migrate}
	for _, task := range group.Tasks {
		p.restarts = append(p.restarts, task.RestartPolicy)
	}
	return p
}

// defaultPolicies returns the policies of a group of one task that sets none, by whether its job is a service.
var defaultPolicies = sync.OnceValue(func() map[bool]policies {
	bare := &api.TaskGroup{Tasks: []*api.Task{{}}}
	return map[bool]policies{
		true:  policiesOf(&api.Job{Type: new(api.JobTypeService)}, bare),
		false: policiesOf(&api.Job{Type: new(api.JobTypeBatch)}, bare),
	}
})

func (s *Spec) policyDifferences(group *Group, found *differences) {
	asked, usual := policiesOf(s.Source, group.Source), defaultPolicies()[s.Service()]
	for _, restart := range asked.restarts {
		never := *restart.Attempts == 0 && *restart.Mode == api.RestartPolicyModeFail
		if !never && !sameRestarts(restart, usual.restarts[0]) {
			found.add("the restart block isn't followed, since a task that fails starts again in a new allocation: " +
				"remove it, and set gang_max_restarts")
		}
	}
	switch never := *asked.reschedule.Attempts == 0 && !*asked.reschedule.Unlimited; {
	case never && s.Options.MaxRestarts != 0:
		found.add(`the reschedule block allows no retry, but the job restarts after a failure: set gang_max_restarts = "0"`)
	case !never && !reflect.DeepEqual(asked.reschedule, usual.reschedule):
		found.add("the reschedule block isn't followed, and the controller sets the delay: remove it, and set gang_max_restarts")
	}
	disconnectDifferences(group, found)
	if !s.Service() || s.Options.Independent {
		return
	}
	if u := asked.update; u != nil && *u.MaxParallel > 0 {
		switch {
		case *u.Canary > 0 || *u.AutoRevert:
			found.add(`a gang has no canaries and no auto_revert, since a change restarts it whole: set gang_mode = "independent" for those`)
		case s.startsTogether() && !reflect.DeepEqual(u, usual.update):
			found.add(`the update block isn't followed, since a change restarts the gang whole: set gang_mode = "independent" to update in turns`)
		}
	}
	if s.startsTogether() && !reflect.DeepEqual(asked.migrate, usual.migrate) {
		found.add(`the migrate block isn't followed, since a drain moves the gang whole: set gang_mode = "independent" to move in turns`)
	}
}

// sameRestarts leaves render_templates out, which says nothing about when a task restarts.
func sameRestarts(a, b *api.RestartPolicy) bool {
	return *a.Attempts == *b.Attempts && *a.Interval == *b.Interval && *a.Delay == *b.Delay && *a.Mode == *b.Mode
}

func disconnectDifferences(group *Group, found *differences) {
	disconnect := valueOr(group.Source.Disconnect, api.DisconnectStrategy{})
	reconcile := cmp.Or(valueOr(disconnect.Reconcile, ""), api.ReconcileOptionBestScore)
	//nolint:staticcheck // Nomad 1.9 still has the older setting.
	patience := max(valueOr(disconnect.LostAfter, 0), valueOr(group.Source.MaxClientDisconnect, 0))
	if !group.OutlastsDisconnection() && (patience > 0 || reconcile != api.ReconcileOptionBestScore) {
		found.add("disconnect.lost_after and reconcile aren't followed, since a member that is cut off counts as lost at once: " +
			"set replace = false to wait for it")
	}
}
