package jobspec

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"caravan/internal/gate"
	"caravan/internal/names"
)

// GatePath returns the path of the variable that a group's gate waits for, provided that GateHasVariable.
func GatePath(jobID, group string) string {
	return "nomad/jobs/" + jobID + "/" + group + "/" + names.GateTask
}

var variablePath = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z0-9_~/-]{1,128}$`) })

// GateHasVariable reports whether a job's ID and a group's name can stand in a variable's path.
// If not, the group's gate gets its roster by signal.
func GateHasVariable(jobID, group string) bool {
	variable := GatePath(jobID, group)
	return variablePath().MatchString(variable) && path.Clean(variable) == variable && !strings.Contains(group, "/")
}

// GateOwner returns the job whose gate a variable is, if it is one.
func GateOwner(namespace, variable string) (Key, bool) {
	inJobs, isJobs := strings.CutPrefix(variable, "nomad/jobs/")
	group, isGate := strings.CutSuffix(inJobs, "/"+names.GateTask)
	end := strings.LastIndex(group, "/")
	return Key{namespace, group[:max(end, 0)]}, isJobs && isGate && end > 0
}

// gatesHaveVariables reports whether GateHasVariable holds for every group that the job may get.
func (s *Spec) gatesHaveVariables() bool {
	id := valueOr(s.Source.ID, "")
	if s.Kind == Launcher {
		id += "/dispatch-1234567890-12345678"
	}
	if s.Kind != Gang {
		id = DerivedID{Parent: Key{ID: id}, Group: launchGroup, Tag: "abcdef"}.Key().ID
	}
	return !slices.ContainsFunc(s.Groups, func(group Group) bool {
		if s.Options.Grow {
			group.Name = AddedGroupName(group.Name, gate.MaxMembers)
		}
		return !GateHasVariable(id, group.Name)
	})
}
