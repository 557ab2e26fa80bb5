package report

// UnixUsersHealth describes how a controller has tasks run as their owners.
type UnixUsersHealth struct{}
