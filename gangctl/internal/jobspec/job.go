// Package jobspec reads Nomad jobs as gangs, and rewrites them between their held and their
// admitted form. It does no I/O.
package jobspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

const statusDead = "dead"

// NoACLsAccessor is what some versions of Nomad take for everybody's accessor while they have no ACLs.
const NoACLsAccessor = "acls-disabled"

// Form says whether a job is held, admitted, or neither.
type Form int

// The forms.
const (
	// Plain jobs have neither the hold nor a mark. Nomad places them by itself.
	Plain Form = iota
	// Held jobs have the hold.
	Held
	// Admitted jobs look as Admit leaves them. Anyone can submit such a job, so only a record
	// with the same token shows that the controller did.
	Admitted
)

// Key names a job.
type Key struct{ Namespace, ID string }

// String is the ID, followed by the namespace unless that is the default one.
func (k Key) String() string {
	if k.Namespace == api.DefaultNamespace {
		return k.ID
	}
	return k.ID + " (" + k.Namespace + ")"
}

// Job is one version of a job in Nomad. It is immutable.
type Job struct {
	Key
	Name, Type string
	ParentID   string
	Priority   int
	Stop       bool
	// Dead is Nomad's status "dead".
	Dead        bool
	Version     uint64
	CreateIndex uint64
	// Index is the JobModifyIndex, against which a registration is checked.
	Index uint64
	// ModifyIndex also grows when only the status changes.
	ModifyIndex uint64
	Submitted   time.Time
	// Accessor is that of the token which has registered the version, or "" without ACLs and for a workload
	// identity. Stopping and scaling a job keep it, and a launch has that of its parent.
	Accessor string
	// Login is the name that the submitter of a Held version claims, or "".
	Login string

	Form Form
	// Raw is the job's JSON, unless it is Plain.
	Raw []byte
	// Spec is what the held form asks for, unless the job is Plain.
	Spec *Spec
	// Mark is set for an Admitted job, and Scaled says that somebody has since changed a count.
	Mark   *Mark
	Scaled bool
	// IgnoredOptions are the gang_* keys of a Plain job, where they do nothing.
	IgnoredOptions []string
	// PlainGroups has the groups of a Plain job that comes to an end: a batch or a sysbatch job.
	PlainGroups []Group
	// otherDrivers has the driver of each task that ours doesn't run, by its group and its name.
	otherDrivers map[[2]string]string

	// copyOf keeps the job alive that a Reader has copied this one from, so that the Reader goes on knowing it.
	copyOf *Job
}

// Continues reports whether the job is an earlier version, which may be nil, as admissions and a stop have left it.
func (j *Job) Continues(earlier *Job) bool {
	return earlier != nil && j.CreateIndex == earlier.CreateIndex && (j.Stop || !earlier.Stop) &&
		j.Spec != nil && earlier.Spec != nil && j.Spec.Fingerprint == earlier.Spec.Fingerprint
}

// Driver returns the name of the driver that runs a task of the job.
func (j *Job) Driver(group, task string) string {
	return cmp.Or(j.otherDrivers[[2]string{group, task}], names.Driver)
}

// UsesOurDriver reports whether a task of the job is run by our driver.
func (j *Job) UsesOurDriver(group, task string) bool { return j.Driver(group, task) == names.Driver }

// Read reads a job's JSON as Nomad returns it. What makes the job invalid as a gang is no error here, and is
// left in Spec.Problem.
func Read(raw []byte) (*Job, error) {
	var source api.Job
	if err := json.Unmarshal(raw, &source); err != nil {
		return nil, fmt.Errorf("read a job: %w", err)
	}
	if hasNulls(&source) {
		return nil, errors.New("read a job: one of its lists or maps of blocks has a null")
	}
	job := &Job{
		Key:  Key{Namespace: valueOr(source.Namespace, api.DefaultNamespace), ID: valueOr(source.ID, "")},
		Name: valueOr(source.Name, ""), Type: valueOr(source.Type, api.JobTypeService),
		ParentID: valueOr(source.ParentID, ""), Priority: valueOr(source.Priority, api.JobDefaultPriority),
		Stop: valueOr(source.Stop, false), Dead: valueOr(source.Status, "") == statusDead,
		Version: valueOr(source.Version, 0), CreateIndex: valueOr(source.CreateIndex, 0),
		Index: valueOr(source.JobModifyIndex, 0), ModifyIndex: valueOr(source.ModifyIndex, 0),
		Submitted: time.Unix(0, valueOr(source.SubmitTime, 0)).UTC(), Accessor: valueOr(source.NomadTokenID, ""),
	}
	if job.Accessor == NoACLsAccessor {
		job.Accessor = ""
	}
	for _, group := range source.TaskGroups {
		for _, task := range group.Tasks {
			if task.Driver != names.Driver {
				if job.otherDrivers == nil {
					job.otherDrivers = map[[2]string]string{}
				}
				job.otherDrivers[[2]string{valueOr(group.Name, ""), task.Name}] = task.Driver
			}
		}
	}
	switch {
	case slices.ContainsFunc(source.Constraints, isMark):
		job.Form, job.Raw = Admitted, raw
		job.readAdmitted(&source)
	case hasHold(&source):
		job.Form, job.Raw = Held, raw
		job.readHeld(&source)
	default:
		job.IgnoredOptions = optionKeys(&source)
		if job.Type == api.JobTypeBatch || job.Type == api.JobTypeSysbatch {
			job.PlainGroups = outlineGroups(&source)
		}
	}
	return job, nil
}

func (j *Job) readHeld(source *api.Job) {
	raw := j.Raw
	if j.Login = claimedLogin(source); j.Login != "" {
		raw, _ = withLogin(raw, "") // It has been decoded before.
		source.Constraints = slices.DeleteFunc(source.Constraints, isLogin)
	}
	if !hasPreservedPins(raw) {
		j.Spec = parseSpec(raw, source)
		return
	}
	var err error
	j.Spec, err = parseRestoredSpec(withoutPreservedPins(raw))
	if err != nil {
		j.Spec = parseSpec(raw, source)
		j.Spec.Problem = fmt.Errorf("%w; submit the jobspec without -preserve-resources", err)
	}
}

// parseRestoredSpec reads a held job that was restored from what an admitted one carries. err is the error of
// restoring it, which is passed on.
func parseRestoredSpec(held []byte, err error) (*Spec, error) {
	var source api.Job
	if err == nil {
		err = json.Unmarshal(held, &source)
	}
	if err == nil && hasNulls(&source) {
		err = errors.New("what the job keeps of its admission is damaged")
	}
	if err != nil {
		return nil, err
	}
	return parseSpec(held, &source), nil
}

// outlineGroups returns a job's groups with only as much of their tasks as DecidingTasks needs.
func outlineGroups(job *api.Job) []Group {
	var groups []Group
	for _, group := range job.TaskGroups {
		bare := &api.TaskGroup{}
		for _, task := range group.Tasks {
			bare.Tasks = append(bare.Tasks, &api.Task{Name: task.Name, Leader: task.Leader, Lifecycle: task.Lifecycle})
		}
		groups = append(groups, Group{Source: bare, Name: valueOr(group.Name, ""), Count: valueOr(group.Count, 1)})
	}
	return groups
}

func (j *Job) readAdmitted(source *api.Job) {
	held, mark, err := undoAdmission(j.Raw)
	spec, err := parseRestoredSpec(held, err)
	if err != nil {
		j.Mark = &Mark{}
		j.Spec = &Spec{Source: source, Problem: fmt.Errorf("%w; submit the jobspec again", err)}
		return
	}
	// The undo steps are most of a mark's size, and whoever needs them reads Raw again.
	mark.Hold, mark.Edits = nil, nil
	j.Mark, j.Spec = mark, spec
	for _, group := range source.TaskGroups {
		if sized, ok := mark.group(valueOr(group.Name, "")); ok && sized.Count != valueOr(group.Count, 1) {
			j.Scaled = true
		}
	}
}

// hasNulls reports whether a list or map of blocks has a null. Nomad never returns one, but JSON from a user
// or in a mark can have one.
func hasNulls(job *api.Job) bool {
	spreads := func(list []*api.Spread) bool {
		return slices.ContainsFunc(list, func(s *api.Spread) bool { return s == nil || slices.Contains(s.SpreadTarget, nil) })
	}
	rules := func(constraints []*api.Constraint, affinities []*api.Affinity) bool {
		return slices.Contains(constraints, nil) || slices.Contains(affinities, nil)
	}
	inTask := func(t *api.Task) bool {
		return t == nil || rules(t.Constraints, t.Affinities) || t.Resources != nil && (slices.Contains(t.Resources.Networks, nil) ||
			slices.ContainsFunc(t.Resources.Devices, func(d *api.RequestedDevice) bool { return d == nil || rules(d.Constraints, d.Affinities) }))
	}
	return rules(job.Constraints, job.Affinities) || spreads(job.Spreads) || slices.ContainsFunc(job.TaskGroups, func(g *api.TaskGroup) bool {
		return g == nil || rules(g.Constraints, g.Affinities) || spreads(g.Spreads) || slices.Contains(g.Networks, nil) ||
			slices.Contains(slices.Collect(maps.Values(g.Volumes)), nil) || slices.ContainsFunc(g.Tasks, inTask)
	})
}
