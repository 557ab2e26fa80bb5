package jobspec

import (
	"cmp"
	"errors"
	"slices"
)

// These are the fields that Nomad changes in a running allocation, without restarting its tasks.
// Constraints and counts are left out, since they bear on where a gang runs.
var (
	inPlaceOfJob   = []string{"Name", "Priority", "UI", "Update", "Reschedule", "Migrate"}
	inPlaceOfGroup = []string{
		"Services", "Update", "Migrate", "RestartPolicy", "ReschedulePolicy", "Scaling", "ShutdownDelay",
		"Disconnect", "MaxClientDisconnect", "PreventRescheduleOnLost", "StopAfterClientDisconnect",
	}
	inPlaceOfTask = []string{"Services", "RestartPolicy", "KillSignal", "KillTimeout", "ShutdownDelay", "LogConfig", "Actions", "ScalingPolicies"}
)

// restartFingerprint returns a fingerprint of all in a job that can't be changed without restarting its tasks.
func restartFingerprint(raw []byte) string {
	stripped, err := rewrite(raw, func(job object) error {
		stripInPlaceFields(job)
		return nil
	})
	if err != nil {
		return ""
	}
	return fingerprint(stripped)
}

func stripInPlaceFields(job object) {
	strip := func(owner object, fields []string) {
		var connected []any
		for _, service := range objects(owner["Services"]) {
			if service["Connect"] != nil {
				connected = append(connected, service)
			}
		}
		noLogs := objectAt(owner, []string{"LogConfig"})["Disabled"]
		renders := objectAt(owner, []string{"RestartPolicy"})["RenderTemplates"]
		for _, field := range fields {
			delete(owner, field)
		}
		owner["Constraints"] = slices.DeleteFunc(list(owner["Constraints"]), impliedByNomad)
		// These parts of such fields do restart a task.
		owner["Services"], owner["LogConfig"], owner["RestartPolicy"] = connected, noLogs, renders
	}
	strip(job, inPlaceOfJob)
	for _, group := range objects(job["TaskGroups"]) {
		strip(group, inPlaceOfGroup)
		for _, task := range objects(group["Tasks"]) {
			strip(task, inPlaceOfTask)
		}
	}
}

// ChangesInPlace reports whether a field of a job, a group or a task is one that can be changed without a restart.
func ChangesInPlace(field string) bool {
	return slices.Contains(slices.Concat(inPlaceOfJob, inPlaceOfGroup, inPlaceOfTask), field)
}

// impliedByNomad reports whether a constraint is one that Nomad adds for a kill_signal or a service.
func impliedByNomad(c any) bool {
	target, _ := objectAt(c, nil)["LTarget"].(string)
	return IsImpliedTarget(target)
}

// IsImpliedTarget reports whether an attribute is that of such a constraint.
func IsImpliedTarget(target string) bool {
	return slices.Contains([]string{"${attr.os.signals}", "${attr.nomad.service_discovery}", "${attr.consul.version}", "${attr.nomad.version}"}, target)
}

// CanUpdateInPlaceTo reports whether a running job can become another valid one without a restart.
func (s *Spec) CanUpdateInPlaceTo(other *Spec) bool {
	if s.Problem != nil || other.Problem != nil || restartFingerprint(s.Raw) != restartFingerprint(other.Raw) {
		return false
	}
	// A service may have come to use the gang's variables, which then need a template.
	for i := range s.Groups {
		for t, task := range s.Groups[i].Source.Tasks {
			if !s.Solo() && s.nomadNeedsEnv(&s.Groups[i], task) != other.nomadNeedsEnv(&other.Groups[i], other.Groups[i].Source.Tasks[t]) {
				return false
			}
		}
	}
	return true
}

// UpdateInPlace returns an admitted job's JSON with the changes of another jobspec, and the same pins.
// CanUpdateInPlaceTo must hold for that jobspec.
func (j *Job) UpdateInPlace(to *Spec) ([]byte, error) {
	return nextVersion(j.Raw, func(job object) error {
		mark, at, err := findMark(job)
		if err != nil {
			return err
		}
		mark.Edits = slices.DeleteFunc(mark.Edits, undoStep.isInPlace)
		for _, marked := range mark.Groups {
			// Each group gets copies of its own, since turning self-healing off edits them.
			held, err := decodeJob(to.Raw)
			if err != nil {
				return err
			}
			group := &to.Groups[marked.SpecIndex]
			e := editor{target: job, log: &mark.Edits}.at("TaskGroups", marked.Name)
			if e.target == nil {
				return errors.New("update a job in place: the admitted job has lost a group")
			}
			if marked.Added {
				e.log = new([]undoStep)
			}
			from := objectNamed(held["TaskGroups"], group.Name)
			copyFields(job, held, inPlaceOfJob)
			if !marked.Added {
				e.replaceOwnConstraints(list(from["Constraints"]))
			}
			copyFields(e.target, from, inPlaceOfGroup)
			for _, task := range group.Source.Tasks {
				copyFields(e.at("Tasks", task.Name).target, objectNamed(from["Tasks"], task.Name), append([]string{"Constraints"}, inPlaceOfTask...))
			}
			to.disableSelfHealing(e, group)
		}
		return setMark(job, at, mark)
	})
}

// replaceOwnConstraints gives an admitted group other constraints behind its pins.
func (e editor) replaceOwnConstraints(own []any) {
	constraints := list(e.target["Constraints"])
	at := slices.IndexFunc(*e.log, func(old undoStep) bool { return old.Field == "Constraints" && slices.Equal(old.Path, e.path) })
	if at < 0 {
		return
	}
	// Where the group had none of its own, Nomad may have added some behind the pins.
	pins := cmp.Or((*e.log)[at].Added, len(slices.DeleteFunc(slices.Clone(constraints), impliedByNomad)))
	*e.log = slices.Delete(*e.log, at, at+1)
	e.target["Constraints"] = own
	e.insert("Constraints", 0, constraints[:min(pins, len(constraints))]...)
}

func copyFields(to, from object, fields []string) {
	for _, field := range fields {
		if to != nil {
			to[field] = from[field]
		}
	}
}

// isInPlace reports whether an edit is of a field that UpdateInPlace replaces, or inside one.
func (e undoStep) isInPlace() bool {
	steps := append(slices.Clip(e.Path), e.Field)
	switch {
	case len(steps) < 3 || steps[0] != "TaskGroups":
		return false
	case steps[2] == "Tasks" && len(steps) > 4:
		return slices.Contains(inPlaceOfTask, steps[4])
	}
	return slices.Contains(inPlaceOfGroup, steps[2])
}
