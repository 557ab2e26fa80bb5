package jobspec

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/gate"
	"caravan/internal/names"
)

// This file has the differences in what a task is given: its GPUs, its ports and its identity.

// attributesThatDiffer describes the attributes of NVIDIA's plugin for which our plugin gives another figure.
var attributesThatDiffer = map[string]string{
	"${device.attr.power}":         "the GPU's power limit, and not its draw",
	"${device.attr.cores_clock}":   "the GPU's highest clock, and not its present one",
	"${device.attr.memory_clock}":  "the GPU's highest clock, and not its present one",
	"${device.attr.pci_bandwidth}": "the link's usable rate, and not a round figure",
}

func (s *Spec) taskDifferences(group *Group, task *api.Task, found *differences) {
	resources, shares := valueOr(task.Resources, api.Resources{}), group.SharesOf(task.Name)
	visibleDifferences(task, shares, found)
	prestartDifferences(task, shares, found)
	for _, share := range group.Shares {
		if share.Task != task.Name || !share.Converted {
			continue
		}
		var targets []string
		for _, c := range share.Constraints {
			targets = append(targets, c.LTarget, c.RTarget)
		}
		for _, a := range share.Affinities {
			targets = append(targets, a.LTarget, a.RTarget)
		}
		for _, target := range targets {
			if figure, differs := attributesThatDiffer[target]; differs {
				found.add("%s is %s as under NVIDIA's plugin: check the value against `nomad node status -verbose`", target, figure)
			}
		}
	}
	if kinds := blockKinds(group, task.Name); slices.Contains(kinds, len(deviceSpellings)) {
		found.add("task %q has more than %d fractions or different requests for whole GPUs, so Nomad restarts it "+
			"whenever the job grows, shrinks or is submitted again: divide them among several tasks", task.Name, len(deviceSpellings))
	}
	if resources.NUMA != nil && len(resources.NUMA.Devices) > 0 && shares > 0 {
		found.add("task %q has numa.devices, which Caravan doesn't follow when it chooses GPUs: constrain ${device.attr.%s}",
			task.Name, names.AttrNUMA)
	}
	if s.startsTogether() && task.Driver == "docker" && len(resources.Networks) > 0 && task.Config["ports"] == nil {
		found.add("task %q has a network in its resources, beside which docker can't publish the gang's ports: move it to the group", task.Name)
	}
	if task.Schedule != nil {
		found.add("task %q has a schedule, and Caravan takes its pause for a stop: use a periodic job with gang_walltime", task.Name)
	}
}

// visibleDifferences warns of a task whose env chooses GPUs, since Caravan replaces them by those that it has
// booked.
func visibleDifferences(task *api.Task, shares int, found *differences) {
	if shares > 0 {
		// NVIDIA's plugin replaces NVIDIA_VISIBLE_DEVICES too, and CUDA then counts from 0.
		value, set := task.Env[names.EnvCUDADevices]
		if set && value != "${"+names.EnvNvidiaDevices+"}" && strings.ReplaceAll(value, " ", "") != ordinals(shares) {
			found.add("task %q sets %s, which Caravan replaces by the GPUs that it books: remove it, and choose GPUs in the device block",
				task.Name, names.EnvCUDADevices)
		}
		return
	}
	if task.Resources != nil && len(task.Resources.Devices) > 0 {
		return
	}
	for _, key := range []string{names.EnvNvidiaDevices, names.EnvCUDADevices} {
		if !slices.Contains([]string{"", "none", "void", "-1"}, task.Env[key]) {
			found.add(`task %q sets %s but books no GPU, so it is shown none: give it a device "nvidia/gpu" block`, task.Name, key)
			return
		}
	}
}

// ordinals returns a list such as "0,1,2".
func ordinals(count int) string {
	numbers := make([]string, count)
	for i := range numbers {
		numbers[i] = strconv.Itoa(i)
	}
	return strings.Join(numbers, ",")
}

// templateDifferences warns of templates that would keep a gang from growing, or would restart it again and
// again.
func (s *Spec) templateDifferences(group *Group, task *api.Task, found *differences) {
	for _, template := range task.Templates {
		if template == nil {
			continue
		}
		ofGroup := "nomad/jobs/" + valueOr(s.Source.ID, "") + "/" + group.Name
		if s.Options.Grow && group.Min > 0 && mentions([]string{ofGroup + `\"`, ofGroup + "/"}, template.EmbeddedTmpl) {
			found.add("members that gang_grow adds belong to groups of other names, and with ACLs can't read the variables of this group or its tasks: " +
				"keep those in the job's variable")
		}
		restarts := valueOr(template.ChangeMode, "restart") == "restart" && !valueOr(template.Once, false)
		if restarts && !s.Options.Independent && !s.RestartsInPlace(group, task.Name) && mentions(s.serviceMentions(), template.EmbeddedTmpl) {
			found.add(`a template lists the job's own services, so every start of the gang may change it, and restart the gang: `+
				`set change_mode to "noop" or "signal", or read the members from %s`, gate.EnvPeersFile)
		}
	}
}

// derivedDifferences warns of what depends on the job's own ID, which its derived jobs don't have.
func (s *Spec) derivedDifferences(group *Group, found *differences) {
	const derived = "it runs as derived jobs, "
	services := slices.Clone(group.Source.Services)
	for _, task := range group.Source.Tasks {
		services = append(services, task.Services...)
		if readsJobVariables(task) {
			found.add(derived + "which can't read the variables under nomad/jobs/JOB: give the namespace's workloads an ACL policy for those")
		}
		if s.usesIdentityElsewhere(task) {
			found.add(derived + "and a workload identity has such a job's ID in nomad_job_id: " +
				"bind roles and policies to the namespace, or to JOB/*")
		}
		if len(task.Actions) > 0 {
			found.add(derived + "so `nomad action` needs the ID of one: `gangctl status -json` has each member's")
		}
		if len(task.ScalingPolicies) > 0 && s.Options.Independent {
			found.add("the scaling block of task %q is left out of independent members: set its resources yourself", task.Name)
		}
	}
	for _, volume := range group.Source.Volumes {
		if volume.Sticky {
			found.add(derived + "and a new one doesn't inherit the claim on a sticky volume: constrain the group to the volume's node")
		}
	}
	if s.Options.Independent && valueOr(valueOr(policiesOf(s.Source, group.Source).update, api.UpdateStrategy{}).Canary, 0) > 0 &&
		slices.ContainsFunc(services, func(v *api.Service) bool { return v != nil && len(v.CanaryTags)+len(v.CanaryMeta) > 0 }) {
		found.add("canaries get a service's tags and meta, and not its canary_tags and canary_meta: keep them from traffic with a check")
	}
}

func readsJobVariables(task *api.Task) bool {
	const prefix = "nomad/jobs/"
	return slices.ContainsFunc(task.Templates, func(t *api.Template) bool {
		return t != nil && strings.Contains(valueOr(t.EmbeddedTmpl, ""), prefix)
	}) || slices.ContainsFunc(task.Secrets, func(s *api.Secret) bool { return s != nil && strings.HasPrefix(s.Path, prefix) })
}

// usesIdentityElsewhere is usesIdentity, but passes over the identity that a member shows to the controller.
func (s *Spec) usesIdentityElsewhere(task *api.Task) bool {
	others := *task
	if s.MembersCallController() {
		others.Identity = nil
	}
	return usesIdentity(&others)
}

// usesIdentity reports whether a task logs in to Vault, or is handed an identity. It passes over
// the identities that Nomad adds by itself, which a task isn't handed.
func usesIdentity(task *api.Task) bool {
	handed := func(identity *api.WorkloadIdentity) bool {
		return identity != nil && (identity.Env || identity.File) &&
			!strings.HasPrefix(identity.Name, "vault_") && !strings.HasPrefix(identity.Name, "consul")
	}
	return task.Vault != nil || handed(task.Identity) || slices.ContainsFunc(task.Identities, handed)
}
