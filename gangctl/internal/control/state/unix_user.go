package state

import "caravan/gangctl/internal/jobspec"

// UnixUser is whom a job's tasks run as. It is zero unless the config has unix_users.
type UnixUser struct {
	RunAs jobspec.RunAs
	// Problem says why a job that waits can't run, or is "".
	Problem string
}
