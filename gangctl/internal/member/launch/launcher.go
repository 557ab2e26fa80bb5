// Package launch runs inside the members of a gang. It serves steps for the other members, and
// starts the frameworks that need more than environment variables: MPI, Ray and Spark.
package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"caravan/gangctl/internal/member/peers"
	"caravan/gangctl/internal/member/step"
)

// Launcher runs one command line on one member. Call only one of its exported methods.
type Launcher struct {
	gang *peers.Gang
	env  step.Env
	args []string

	stdin          io.Reader
	stdout, stderr io.Writer
}

// New returns a launcher of the command line args, for the member whose environment is env.
func New(env step.Env, stdin io.Reader, stdout, stderr io.Writer, args []string) (*Launcher, error) {
	env = withSelfOnPath(env)
	gang, err := peers.Load(env)
	if err != nil {
		return nil, err
	}
	if len(gang.Workers) == 0 {
		return nil, errors.New("the gang has no ranked member")
	}
	return &Launcher{gang: gang, env: env, args: args, stdin: stdin, stdout: stdout, stderr: stderr}, nil
}

// ExitStatus is the error that passes on the exit status of the user's command. It may be 0.
type ExitStatus int

func (e ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// withSelfOnPath lets scripts and mpirun find gangctl by its name.
func withSelfOnPath(env step.Env) step.Env {
	self, err := os.Executable()
	if err != nil || env.Get("PATH") == "" {
		return env
	}
	return env.With("PATH=" + env.Get("PATH") + string(os.PathListSeparator) + filepath.Dir(self))
}
