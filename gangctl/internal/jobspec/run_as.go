package jobspec

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/admission"
	"caravan/internal/names"
	"caravan/internal/userproof"
)

// RunAs says as which Unix user a job's tasks under our driver run.
type RunAs struct {
	User string
	// MinUID is as in admission.Owner.
	MinUID uint32
	// Key seals the admitted groups, but only those of the jobspec with Fingerprint, which is the one that the
	// owner submitted. Later stages and added groups are made from the admitted job, which anybody may have changed.
	Key         userproof.Key
	Fingerprint string
}

// forDriver returns nil for a task that doesn't run as its owner.
func (r RunAs) forDriver(group *Group, task *api.Task) *admission.Owner {
	if r.User == "" {
		return nil
	}
	owner := &admission.Owner{MinUID: r.MinUID}
	add := func(command string, args []string) {
		owner.Scripts = append(owner.Scripts, admission.ScriptCommand(append([]string{command}, args...)))
	}
	for _, service := range slices.Concat(group.Source.Services, task.Services) {
		for _, check := range valueOr(service, api.Service{}).Checks {
			if check.Type == "script" {
				add(check.Command, check.Args)
			}
		}
	}
	for _, template := range task.Templates {
		if script := valueOr(template, api.Template{}).ChangeScript; script != nil {
			add(valueOr(script.Command, ""), script.Args)
		}
	}
	return owner
}

// CheckRunAs returns what keeps a job from running as a Unix user, or as the driver's default one if user is "".
// Tasks under otherDrivers run as they are written.
func (s *Spec) CheckRunAs(user string, otherDrivers []string) error {
	var found problems
	for _, group := range s.Groups {
		for _, task := range group.Source.Tasks {
			switch {
			case task.Driver != names.Driver && !slices.Contains(otherDrivers, task.Driver):
				found.add("task %q has the driver %q, which can't be kept to its owner's Unix user: use the driver %q, or ask the operator to list yours in other_drivers of unix_users",
					task.Name, task.Driver, names.Driver)
			case task.Driver != names.Driver, task.User == "", task.User == user:
			case user == "":
				found.add("task %q names the user %q, and its owner's tasks run as the node's default user: leave user out", task.Name, task.User)
			default:
				found.add("task %q names the user %q, and its owner's tasks run as %q: leave user out", task.Name, task.User, user)
			}
		}
	}
	return found.err()
}
