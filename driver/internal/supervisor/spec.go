// Package supervisor runs one task in a small process that outlives the plugin and Nomad.
//
// The supervisor is the parent or the reaper of every process of the task. It records the
// exit only when the last one is gone, so Nomad never frees a share that is still in use.
// The plugin reaches it through a socket in the task's state folder.
package supervisor

import (
	"os"

	"caravan/driver/internal/cgroup"
	"caravan/driver/internal/sandbox"
	"caravan/internal/booking"
)

// Verb is the first argument that makes the plugin's program act as a supervisor.
const Verb = "supervise"

// The files that a supervisor inherits.
const (
	fdSpec = 3 + iota
	fdStarted
	fdListener
	fdStdout
	fdStderr
)

// Spec is the task. It holds secrets, so it travels through a pipe and is never stored.
type Spec struct {
	// Label names the task in the process list.
	Label    string
	StateDir string
	// Argv is empty to check that the rest can be set up, and run nothing.
	Argv []string
	// Find is a command that such a check must also find.
	Find string
	Env  []string
	// Dir is the working folder.
	Dir string
	// Search holds folders in which a bare command name is sought before PATH.
	Search []string
	// User is nil for the agent's own.
	User *User
	// Confine forbids gaining privileges, and takes from root those that reach the host.
	Confine bool
	Cgroup  cgroup.Group
	// HardLimited and PeerGPUs are only recorded, for state.Run.
	HardLimited bool
	PeerGPUs    []booking.Booking
	// CPUs are preferred, as far as the cgroup allows them.
	CPUs []int
	// NetNS is the path of a network namespace, or empty for the host's.
	NetNS string
	// IPCNS is an IPC namespace to enter, in place of a new one. It stays with the plugin.
	IPCNS *os.File `json:"-"`
	// The task's process IDs begin at part number PIDPart of PIDParts equal parts of all.
	PIDPart, PIDParts int
	// Sandbox is nil for the host's file system.
	Sandbox *sandbox.Plan
}

// User is who a task runs as.
type User struct {
	UID, GID uint32
	Groups   []uint32
}
