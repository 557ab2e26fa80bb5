package jobspec

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/gate"
	"caravan/internal/names"
)

// GatePath is the variable that a group's gate waits for, if GateHasVariable.
func GatePath(jobID, group string) string {
	return "nomad/jobs/" + jobID + "/" + group + "/" + names.GateTask
}

var variablePath = regexp.MustCompile(`^[a-zA-Z0-9_~/-]{1,128}$`)

// GateHasVariable reports whether a job's ID and a group's name can stand in a variable's path.
// If not, the group's gate gets its roster by signal.
func GateHasVariable(jobID, group string) bool {
	variable := GatePath(jobID, group)
	return variablePath.MatchString(variable) && path.Clean(variable) == variable && !strings.Contains(group, "/")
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

// NeedsPreparation reports whether a member can pass the gate and yet be kept from starting, as by a
// template, a download or a prestart task. Members with shared IPC count too: a node's driver must
// have met all of them before it runs the first.
func (s *Spec) NeedsPreparation() bool {
	return !s.Solo() && (!s.gatesHaveVariables() || s.Options.SharedIPC) || slices.ContainsFunc(s.Groups, func(group Group) bool {
		return group.KeepsDisk() || len(group.Source.Volumes) > 0 || slices.ContainsFunc(group.Source.Tasks, taskPrepares)
	})
}

func taskPrepares(t *api.Task) bool {
	return t.Driver != names.Driver || hasHook(t, api.TaskLifecycleHookPrestart) || t.Vault != nil || t.Consul != nil ||
		len(t.Templates)+len(t.Artifacts)+len(t.Identities)+len(t.Secrets) > 0
}

func hasHook(task *api.Task, hook string) bool {
	return !task.Lifecycle.Empty() && task.Lifecycle.Hook == hook
}

// IsSetupTask reports whether a task must have ended before the main tasks start.
func IsSetupTask(task *api.Task) bool {
	return hasHook(task, api.TaskLifecycleHookPrestart) && !task.Lifecycle.Sidecar
}

// AwaitsRelease reports whether our driver keeps a task's command back until the main tasks of
// all members could start.
func (s *Spec) AwaitsRelease(group *Group, task *api.Task) bool {
	ourMain := func(t *api.Task) bool { return t.Lifecycle.Empty() && t.Driver == names.Driver }
	poststart := hasHook(task, api.TaskLifecycleHookPoststart) && task.Driver == names.Driver
	return (ourMain(task) || poststart && slices.ContainsFunc(group.Source.Tasks, ourMain)) && s.Size() > 1 && s.NeedsPreparation()
}

// WaitsForPeers reports whether a prestart task names what it would need to reach other members.
// Such a task may not end until their commands run, so they can't wait for it.
func (s *Spec) WaitsForPeers(task *api.Task) bool {
	addresses := append(s.serviceMentions(), gate.EnvMasterAddr, gate.EnvHostFile, gate.EnvPeersFile)
	return mentions(addresses, task.Config, task.Env, task.Templates)
}

// serviceMentions returns the ways in which a task's JSON may name one of the job's services.
func (s *Spec) serviceMentions() (texts []string) {
	for _, group := range s.Source.TaskGroups {
		services := slices.Clone(group.Services)
		for _, task := range group.Tasks {
			services = append(services, task.Services...)
		}
		for _, service := range services {
			if service != nil && service.Name != "" {
				// A template quotes a service's name, and DNS has a suffix after it.
				texts = append(texts, `\"`+service.Name+`\"`, service.Name+".service.")
			}
		}
	}
	return texts
}

// mentions reports whether the JSON of some parts of a job has any of the texts.
func mentions(texts []string, parts ...any) bool {
	encoded, _ := json.Marshal(parts) // They were decoded from JSON.
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(string(encoded), text) })
}
