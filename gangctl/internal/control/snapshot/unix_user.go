package snapshot

import (
	"errors"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// UnixUserOf returns whom the tasks of a job that Nomad has, with the hold, are to run as.
func UnixUserOf(s *state.State, j *state.Job, owner record.Owner) state.UnixUser {
	if s.Offline || !s.Config.UnixUsers.Enabled || j.Spec().Problem != nil {
		return state.UnixUser{}
	}
	waits := j.Phase() == record.Queued
	// An attempt that began without a user goes on so, also in the members that it gains.
	if !waits && !j.Admitted.IsSealed() {
		return state.UnixUser{}
	}
	runAs, err := runAs(&s.Config.UnixUsers, j.Spec(), owner)
	switch {
	case err != nil && waits:
		return state.UnixUser{Problem: err.Error()}
	case err != nil:
		return state.UnixUser{}
	case j.Record != nil:
		// The record has the owner, and so says which jobspec is the owner's.
		runAs.Fingerprint = j.Record.Fingerprint
	}
	return state.UnixUser{RunAs: runAs}
}

func runAs(settings *config.UnixUsers, spec *jobspec.Spec, owner record.Owner) (jobspec.RunAs, error) {
	user, minUID, err := settings.UserOf(owner.User, owner.Unverified)
	if err != nil {
		return jobspec.RunAs{}, err
	}
	if user != "" && !settings.AllowDispatch && (spec.Source.ParameterizedJob != nil || spec.Source.Dispatched) {
		return jobspec.RunAs{}, errors.New("anybody who may dispatch this job would choose the input of tasks that run as its owner's Unix user: " +
			"submit each run as a job of its own, or ask the operator to set allow_dispatch in unix_users")
	}
	return jobspec.RunAs{User: user, MinUID: minUID, Key: settings.Key, Fingerprint: spec.Fingerprint}, spec.CheckRunAs(user, settings.OtherDrivers)
}
