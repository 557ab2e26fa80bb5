package nomad

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// ErrRegistrationsRejected is Nomad's answer to all but management tokens under reject_job_registration.
var ErrRegistrationsRejected = errors.New("Nomad's reject_job_registration is on, so only a management token may change a job") //nolint:staticcheck // Nomad is a name.

// ProbeJob returns a job that Nomad finds valid in a namespace, whichever drivers that allows. It
// is for requests that test a right, and has no members.
func ProbeJob(id string, namespace *api.Namespace) *api.Job {
	driver := id
	if limits := namespace.Capabilities; limits != nil {
		allowed := func(name string) bool { return !slices.Contains(limits.DisabledTaskDrivers, name) }
		if i := slices.IndexFunc(limits.EnabledTaskDrivers, allowed); i >= 0 {
			driver = limits.EnabledTaskDrivers[i]
		}
	}
	job := &api.Job{ID: &id, Namespace: &namespace.Name, Type: new(api.JobTypeBatch)}
	return job.AddTaskGroup(api.NewTaskGroup("probe", 0).AddTask(api.NewTask("probe", driver)))
}

// MayRegister fails unless a token, or else the client's own, may register jobs in a namespace. It
// offers a job to replace one at an index that can't exist, which Nomad refuses for that reason
// only after it has checked the right.
func MayRegister(ctx context.Context, client *api.Client, token, namespace string) error {
	found, _, err := client.Namespaces().Info(namespace, (&api.QueryOptions{AuthToken: token}).WithContext(ctx))
	if err != nil {
		return err
	}
	options := (&api.WriteOptions{AuthToken: token, Namespace: namespace}).WithContext(ctx)
	_, _, err = client.Jobs().EnforceRegister(ProbeJob("caravan-rights-check", found), math.MaxInt64, options)
	switch {
	case err == nil:
		return errors.New("a job was accepted that Nomad should have refused")
	case strings.Contains(err.Error(), api.RegisterEnforceIndexErrPrefix):
		return nil
	case strings.Contains(err.Error(), "disabled by the scheduler configuration"):
		return ErrRegistrationsRejected
	}
	return err
}
