package jobspec

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/gate"
	"caravan/internal/names"
)

// NeedsPreparation reports whether a member can pass the gate and yet be kept from starting, as by a template,
// a download or a prestart task. Members with shared IPC count too, since a node's driver must have seen all
// of them before it runs the first.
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

// WaitsForPeers reports whether a prestart task mentions an address of other members. Such a task may not end
// until their commands run, so those can't wait for it.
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
