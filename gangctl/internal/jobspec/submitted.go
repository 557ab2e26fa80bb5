package jobspec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"
)

const holdKey = "gang_hold"

// Submitted is a job as a user sends it to Nomad, which has yet to fill its defaults in. It is immutable.
type Submitted struct {
	// Source is the job, and Raw its JSON, with each field spelled as Nomad's API does.
	Source *api.Job
	Raw    []byte
}

// ReadSubmitted reads a job's JSON as Nomad does, to which the case of a field's name doesn't matter.
func ReadSubmitted(raw []byte) (*Submitted, error) {
	job, spelled, err := throughAPI(raw, func(*api.Job) {})
	if err != nil {
		return nil, err
	}
	raw, err = json.Marshal(spelled)
	return &Submitted{Source: job, Raw: raw}, err
}

// Form says whether the job has the hold, or a mark.
func (s *Submitted) Form() Form {
	switch {
	case slices.ContainsFunc(s.Source.Constraints, isMark):
		return Admitted
	case hasHold(s.Source):
		return Held
	}
	return Plain
}

// OnEveryNode reports whether it is a system or a sysbatch job, which can't be a gang.
func (s *Submitted) OnEveryNode() bool {
	return slices.Contains([]string{api.JobTypeSystem, api.JobTypeSysbatch}, valueOr(s.Source.Type, ""))
}

// OptsOut reports whether the job asks to go without the hold.
func (s *Submitted) OptsOut() bool { return optsOut(s.Source) }

func optsOut(job *api.Job) bool { return job.Meta[holdKey] != "" && OptionsOf(job).NoHold }

// OptionKeys returns the job's gang_* keys, apart from the one with which it opts out.
func (s *Submitted) OptionKeys() []string { return optionKeys(s.Source) }

// AsksForGPUs reports whether a task asks for devices that our plugin serves.
func (s *Submitted) AsksForGPUs() bool {
	for _, group := range s.Source.TaskGroups {
		for _, task := range group.Tasks {
			for _, block := range valueOr(task.Resources, api.Resources{}).Devices {
				if unit, _ := ourDevice(block); unit > 0 {
					return true
				}
			}
		}
	}
	return false
}

func (s *Submitted) edited(change func(job object) error) (*Submitted, error) {
	raw, err := rewrite(s.Raw, change)
	if err != nil {
		return nil, err
	}
	return ReadSubmitted(raw)
}

// With returns the job with some of its own fields replaced.
func (s *Submitted) With(fields map[string]any) (*Submitted, error) {
	return s.edited(func(job object) error {
		maps.Copy(job, fields)
		return nil
	})
}

// WithCounts returns the job with other counts for the groups that are named.
func (s *Submitted) WithCounts(counts map[string]int) (*Submitted, error) {
	return s.edited(func(job object) error {
		for name, count := range counts {
			if group := objectNamed(job["TaskGroups"], name); group != nil {
				group["Count"] = count
			}
		}
		return nil
	})
}

// WithResourcesOf returns the job with the resources that its tasks have in another.
func (s *Submitted) WithResourcesOf(other *Submitted) (*Submitted, error) {
	from, err := decodeJob(other.Raw)
	if err != nil {
		return nil, err
	}
	return s.edited(func(job object) error {
		for _, group := range other.Source.TaskGroups {
			for _, task := range group.Tasks {
				path := []string{"TaskGroups", valueOr(group.Name, ""), "Tasks", task.Name}
				if to := objectAt(job, path); to["Name"] == task.Name {
					to["Resources"] = objectAt(from, path)["Resources"]
				}
			}
		}
		return nil
	})
}

// Held returns the job's held form. A job that lacks the hold gets it where its stored version has it, if it has
// one, so that taking the hold out of a jobspec restarts nothing.
func (s *Submitted) Held(stored *Spec) (*Submitted, error) {
	switch s.Form() {
	case Held:
		return s, nil
	case Admitted:
		held, _, err := undoAdmission(s.Raw)
		if err != nil {
			return nil, fmt.Errorf("%w; submit the jobspec again", err)
		}
		return ReadSubmitted(held)
	}
	at, hold := len(s.Source.Constraints), constraint(HoldAttribute, "is_set", "")
	if stored != nil {
		if i := slices.IndexFunc(stored.Source.Constraints, isHold); i >= 0 {
			if len(stored.Source.Constraints) == at+1 {
				at = i
			}
			hold["Operand"], hold["RTarget"] = stored.Source.Constraints[i].Operand, stored.Source.Constraints[i].RTarget
		}
	}
	return s.edited(func(job object) error {
		job["Constraints"] = slices.Insert(list(job["Constraints"]), at, any(hold))
		return nil
	})
}

// RemoveHold takes the hold out of the constraints of a held job's JSON, and changes nothing else.
func RemoveHold(raw []byte) ([]byte, error) {
	return rewrite(raw, func(job object) error {
		var kept []any
		for _, c := range objects(job["Constraints"]) {
			if operand, _ := c["Operand"].(string); c["LTarget"] != HoldAttribute || !isHold(&api.Constraint{LTarget: HoldAttribute, Operand: operand}) {
				kept = append(kept, c)
			}
		}
		job["Constraints"] = kept
		return nil
	})
}

// Filled reads the job with its defaults filled in, which is close to what Nomad would store.
func (s *Submitted) Filled() (*Job, error) {
	filled, err := withDefaults(s.Raw)
	if err != nil {
		return nil, err
	}
	raw, err := json.Marshal(filled)
	if err != nil {
		return nil, err
	}
	return Read(raw)
}

// MayBeHeldOrAdmitted is a quick test of some JSON with a job in it. Where it is false, the job is Plain.
func MayBeHeldOrAdmitted(raw []byte) bool {
	return bytes.Contains(raw, []byte(HoldAttribute)) || bytes.Contains(raw, []byte(MarkPrefix))
}
