package jobspec

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"caravan/internal/gate"
)

// ParentMeta is the meta key under which each derived job has the ID of its parent.
const ParentMeta = "caravan_parent"

// Derive returns the JSON of a derived job, which is a held job like any other.
func (s *Spec) Derive(derived DerivedID, rank int) ([]byte, error) {
	return s.derive(derived, s.positionOf(derived, rank), true)
}

// DeriveAgain returns the JSON of a derived job that exists already as was. It keeps the rank and the size
// that the job was made with.
func (s *Spec) DeriveAgain(derived DerivedID, was *Spec) ([]byte, error) {
	if was.Size() != 1 || len(was.Groups[0].Source.Tasks) == 0 {
		return nil, fmt.Errorf("derive job %s again: somebody has changed it", derived.Key())
	}
	env := was.Groups[0].Source.Tasks[0].Env
	rank, errRank := strconv.Atoi(env[gate.EnvIndex])
	size, errSize := strconv.Atoi(env[gate.EnvCount])
	if err := errors.Join(errRank, errSize); err != nil {
		return nil, fmt.Errorf("derive job %s again: %w", derived.Key(), err)
	}
	at := position{index: rank, size: size, allocIndex: derived.Number}
	// The first release didn't fill NOMAD_ALLOC_INDEX in, and a replica that it made would restart if that
	// were done now.
	unfilled, err := s.derive(derived, at, false)
	if err != nil {
		return nil, err
	}
	filled, err := s.derive(derived, at, true)
	if running := restartFingerprint(was.Raw); restartFingerprint(filled) != running && restartFingerprint(unfilled) == running {
		return unfilled, nil
	}
	return filled, err
}

// derive returns the JSON of a derived job. If the position is zero and fillIndex is false, that is the same for all
// members of a group, and serves to take their fingerprints.
func (s *Spec) derive(derived DerivedID, at position, fillIndex bool) ([]byte, error) {
	return rewrite(s.Raw, func(job object) error {
		for _, field := range slices.Concat(serverFields(), []string{"ParentID", "ParameterizedJob", "Dispatched", "DispatchIdempotencyToken", "Payload"}) {
			delete(job, field)
		}
		job["ID"] = derived.Key().ID
		meta := editor{target: job, log: new([]undoStep)}.child("Meta").target
		meta[ParentMeta] = cmp.Or(derived.Parent.ID, "-")
		for _, option := range AllOptions() {
			if option.parentOnly {
				delete(meta, option.Key)
			}
		}
		s.carryPayload(job)
		s.carryParentID(job)
		if s.Kind == Launch {
			return nil
		}
		group := objectNamed(job["TaskGroups"], derived.Group)
		if group == nil {
			return fmt.Errorf("derive a job: there is no group %q", derived.Group)
		}
		job["TaskGroups"] = []any{group}
		delete(objectAt(group, []string{"Meta"}), arrayOffsetKey)
		if fillIndex {
			substitute([]any{meta, group}, "NOMAD_ALLOC_INDEX", strconv.Itoa(at.allocIndex))
		}
		// The controller decides when a replica leaves a draining node, also in the moments in which a running
		// replica is held.
		if at.size > 0 && s.Service() {
			editor{target: group, log: new([]undoStep)}.child("Migrate").set("MaxParallel", 0)
		}
		narrowToMember(editor{target: group, log: new([]undoStep)}, at)
		return nil
	})
}

// carryPayload writes a dispatch's payload by templates, since Nomad lets only a dispatched job have a
// payload.
func (s *Spec) carryPayload(job object) {
	if len(s.Source.Payload) == 0 {
		return
	}
	for _, group := range objects(job["TaskGroups"]) {
		for _, task := range objects(group["Tasks"]) {
			if file, _ := objectAt(task, []string{"DispatchPayload"})["File"].(string); file != "" {
				task["Templates"] = append(list(task["Templates"]), object{
					"EmbeddedTmpl": fmt.Sprintf("{{ base64Decode %q }}", base64.StdEncoding.EncodeToString(s.Source.Payload)),
					"DestPath":     "local/" + file, "ChangeMode": "noop", "Once": rendersOnce(task),
				})
			}
		}
	}
}

// carryParentID gives a launch's tasks NOMAD_JOB_PARENT_ID, which Nomad sets only in the jobs that it launches
// itself.
func (s *Spec) carryParentID(job object) {
	parent := valueOr(s.Source.ParentID, "")
	if parent == "" {
		return
	}
	substitute([]any{job["Meta"], job["TaskGroups"]}, "NOMAD_JOB_PARENT_ID", parent)
	for _, group := range objects(job["TaskGroups"]) {
		for _, task := range objects(group["Tasks"]) {
			editor{target: task, log: new([]undoStep)}.child("Env").set("NOMAD_JOB_PARENT_ID", parent)
		}
	}
}

// substitute replaces ${variable} by a text throughout a JSON value. It is for variables that Nomad would give
// another value in a derived job. It skips a template's own text, which Nomad doesn't interpolate.
func substitute(value any, variable, text string) any {
	switch v := value.(type) {
	case string:
		return strings.ReplaceAll(v, "${"+variable+"}", text)
	case []any:
		for i := range v {
			v[i] = substitute(v[i], variable, text)
		}
	case object:
		for key := range v {
			if key != "EmbeddedTmpl" {
				v[key] = substitute(v[key], variable, text)
			}
		}
	}
	return value
}

// narrowToMember reduces a group to one member, and gives its tasks that member's rank and index.
func narrowToMember(group editor, at position) {
	group.set("Count", 1)
	group.clear("Scaling")
	if group.target["Update"] != nil {
		// The replica's deployment only judges its health. The controller does the rest of an update.
		for field, value := range (object{"Canary": 0, "AutoPromote": false, "AutoRevert": false}) {
			group.at("Update").set(field, value)
		}
	}
	for _, task := range objects(group.target["Tasks"]) {
		delete(task, "ScalingPolicies")
		env := editor{target: task, log: group.log}.child("Env")
		for key, value := range map[string]int{
			gate.EnvIndex: at.index, gate.EnvGangRank: at.index, gate.EnvCount: at.size, gate.EnvGangSize: at.size, "NOMAD_ALLOC_INDEX": at.allocIndex,
		} {
			env.set(key, strconv.Itoa(value))
		}
	}
}

// DisableDeployments returns the JSON of an independent service with Nomad's deployments turned off. Nomad
// still places nothing of it, but its deployment, which would never end, no longer blocks "nomad job scale".
func (s *Spec) DisableDeployments() ([]byte, error) {
	at := slices.IndexFunc(s.Source.Constraints, isHold)
	if at < 0 {
		return nil, errors.New("park a job: it has no hold")
	}
	return nextVersion(s.Raw, func(job object) error {
		mark := &Mark{Hold: objectAt(job, []string{"Constraints", strconv.Itoa(at)})}
		for i, group := range s.Groups {
			e := editor{target: job, log: &mark.Edits}.at("TaskGroups", group.Name)
			e.insert("Constraints", 0, constraint(HoldAttribute, "is_set", ""))
			e.set("Update", noDeployments())
			mark.Groups = append(mark.Groups, MarkedGroup{Name: group.Name, SpecIndex: i, Count: group.Count, Asked: group.Count})
		}
		return setMark(job, at, mark)
	})
}
