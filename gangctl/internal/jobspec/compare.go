package jobspec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// This file compares a job that a user submits with one that Nomad has stored, and so has added to.

// filledByNomad are the fields that Nomad sets or adds to when it stores a job.
var filledByNomad = []string{
	"Datacenters", "NodePool", "Constraints", "Identity", "Identities", "Services", "Networks", "Vault", "Consul", "Scaling", "ScalingPolicies",
}

// rewrittenByNomad are the fields that Nomad drops or respells, and whose changes its diff shows. Inside a service it also
// replaces variables such as ${JOB} in each Name.
var rewrittenByNomad = []string{
	"DiskMB", "Kind", "ChangeSignal", "CheckRestart", "ParameterizedJob", "MaxClientDisconnect", "StopAfterClientDisconnect", "PreventRescheduleOnLost",
}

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
	return comparison{}.find(jobs[0], jobs[1], "Job")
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
	// filled says that the stored value may have more than the submitted one, and own that its keys are the user's.
	filled, own bool
	inService   bool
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
		inner := c
		if !c.own {
			inner.own = slices.Contains([]string{"Env", "Meta", "Config"}, name)
			inner.filled = c.filled || slices.Contains(filledByNomad, name)
			inner.inService = c.inService || name == "Services"
		}
		_, given := submitted[name]
		if !given && inner.filled || !c.own && (slices.Contains(rewrittenByNomad, name) || c.inService && name == "Name") {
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
