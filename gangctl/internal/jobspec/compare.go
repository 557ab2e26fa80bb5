package jobspec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// This file compares a job that a user submits with one that Nomad has stored, and so has added to.

// Both lists name fields as "BLOCK.FIELD", and may have only those whose changes Nomad's diff shows.
var (
	// filledByNomad are the fields that Nomad sets where a jobspec doesn't, and the lists that it adds to.
	filledByNomad = []string{
		"Job.Datacenters", "Job.NodePool", "TaskGroups.Constraints", "TaskGroups.Consul", "Tasks.Constraints", "Tasks.Identity",
		"Tasks.Identities", "Networks.DynamicPorts", "DynamicPorts.HostNetwork", "ReservedPorts.HostNetwork", "Services.Identity",
		"Services.Namespace", "Services.TaskName", "Checks.PortLabel", "Checks.TaskName", "Identity.Audience", "Identity.Name",
	}
	// rewrittenByNomad are those that it drops or respells.
	rewrittenByNomad = []string{
		"Job.ParameterizedJob", "TaskGroups.MaxClientDisconnect", "TaskGroups.StopAfterClientDisconnect", "TaskGroups.PreventRescheduleOnLost",
		"Tasks.Kind", "Resources.DiskMB", "Identity.ChangeSignal", "Identities.ChangeSignal", "Services.Name", "Services.CheckRestart",
		"Checks.Name", "Checks.CheckRestart", "Scaling.ID", "Scaling.Target", "Scaling.CreateIndex", "Scaling.ModifyIndex",
	}
)

// FirstDifference returns the path of a field in which a submitted job differs from the stored one, or "". It can't
// tell whether the user has removed something from a field that Nomad adds to, such as the constraints. So two jobs are
// the same only if Nomad's own diff, which has those fields but leaves others out, finds nothing either.
func (s *Spec) FirstDifference(submitted *Submitted) string {
	return s.firstDifference(submitted, func(object) {})
}

// FirstRestartingDifference is FirstDifference without the fields that can be changed in place.
func (s *Spec) FirstRestartingDifference(submitted *Submitted) string {
	return s.firstDifference(submitted, stripInPlaceFields)
}

func (s *Spec) firstDifference(submitted *Submitted, strip func(job object)) string {
	var jobs []object
	for _, raw := range [][]byte{submitted.Raw, s.Raw} {
		job, err := withDefaults(raw)
		if err != nil {
			return "Job"
		}
		// The stored job was found by its region, tokens are never stored, and the blocks have been merged into the groups'.
		for _, field := range append(serverFields(), "Region", "VaultToken", "ConsulToken", "Update", "Migrate", "Reschedule") {
			delete(job, field)
		}
		for _, group := range objects(job["TaskGroups"]) {
			// Nomad makes a task for each Connect service.
			group["Tasks"] = slices.DeleteFunc(list(group["Tasks"]), func(task any) bool {
				kind, _ := objectAt(task, nil)["Kind"].(string)
				return kind != "" && !submitted.hasTask(group["Name"], objectAt(task, nil)["Name"])
			})
		}
		strip(job)
		dropEmpty(job)
		jobs = append(jobs, job)
	}
	return comparison{block: "Job"}.find(jobs[0], jobs[1], "Job")
}

func (s *Submitted) hasTask(group, task any) bool {
	for _, g := range s.Source.TaskGroups {
		for _, t := range g.Tasks {
			if valueOr(g.Name, "") == group && t.Name == task {
				return true
			}
		}
	}
	return false
}

// comparison says where in a job two values are being compared.
type comparison struct {
	// block is the name of the field that has the values, and filled says that Nomad may have added to it.
	block  string
	filled bool
	// own says that the keys are the user's.
	own bool
}

// find returns the path of the first difference between two JSON values, or "".
func (c comparison) find(submitted, stored any, path string) string {
	switch value := submitted.(type) {
	case object:
		if other, ok := stored.(object); ok {
			return c.findInFields(value, other, path)
		}
	case []any:
		return c.findInItems(value, list(stored), path)
	default:
		if submitted == stored || c.own && sameNumber(submitted, stored) {
			return ""
		}
	}
	return path
}

// sameNumber reports whether two values are the same number in a driver's config, where Nomad writes 1 as 1.0.
func sameNumber(a, b any) bool {
	first, isNumber := a.(json.Number)
	second, _ := b.(json.Number)
	x, errFirst := first.Float64()
	y, errSecond := second.Float64()
	return isNumber && errFirst == nil && errSecond == nil && x == y
}

func (c comparison) findInFields(submitted, stored object, path string) string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(submitted)), maps.Keys(stored))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		inner := comparison{block: name, own: c.own || slices.Contains([]string{"Env", "Meta", "Config", "Policy"}, name)}
		inner.filled = !c.own && slices.Contains(filledByNomad, c.block+"."+name)
		if _, given := submitted[name]; !given && inner.filled || !c.own && slices.Contains(rewrittenByNomad, c.block+"."+name) {
			continue
		}
		if found := inner.find(submitted[name], stored[name], path+"."+name); found != "" {
			return found
		}
	}
	return ""
}

func (c comparison) findInItems(submitted, stored []any, path string) string {
	if len(submitted) > len(stored) || len(submitted) < len(stored) && !c.filled {
		return path
	}
	// Nomad adds its own items at the end.
	for i, item := range submitted {
		label := objectAt(item, nil)["Name"]
		if label == nil {
			label = i
		}
		if found := c.find(item, stored[i], fmt.Sprintf("%s[%v]", path, label)); found != "" {
			return found
		}
	}
	return ""
}
