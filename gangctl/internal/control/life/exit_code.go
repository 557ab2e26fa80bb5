package life

import (
	"maps"
	"slices"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// OwnTasks names an allocation's tasks, in order, without the gate.
func OwnTasks(alloc *nomad.Alloc) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(alloc.Tasks)), func(name string) bool { return name == names.GateTask })
}

// ExitCode returns a member's exit code, which is that of its main tasks. If none of those has exited, it is that of a
// task which has failed, such as a prestart task, or else nil. If group is nil, every task counts as a main one.
func ExitCode(alloc *nomad.Alloc, group *jobspec.Group) *int {
	own := OwnTasks(alloc)
	main := own
	if group != nil {
		main = slices.Concat(group.DecidingTasks(), group.MainTasks())
	}
	if code := exitCodeAmong(alloc, main); code != nil {
		return code
	}
	return exitCodeAmong(alloc, slices.DeleteFunc(own, func(name string) bool { return !alloc.Tasks[name].Failed }))
}

// exitCodeAmong returns the first code other than 0 with which one of some tasks has exited by itself. Failing that, it
// returns the code of the first that has exited at all, or nil. Nomad kills the other tasks of a member that has ended.
func exitCodeAmong(alloc *nomad.Alloc, tasks []string) (code *int) {
	for _, name := range tasks {
		task := alloc.Tasks[name]
		switch {
		case task.Exited && task.ExitCode != 0 && !task.Killed:
			return &task.ExitCode
		case task.Exited && code == nil:
			code = &task.ExitCode
		}
	}
	return code
}
