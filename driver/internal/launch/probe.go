package launch

import (
	"errors"
	"os"
	"regexp"

	"caravan/driver/internal/sandbox"
	"caravan/driver/internal/supervisor"
)

const probePrefix = "caravan-probe-"

// CheckSandbox returns why this machine can't isolate tasks, by trying to. The error's text is the
// same each time that the same thing is wrong, since each change makes Nomad send the node again.
func CheckSandbox() error {
	if os.Geteuid() != 0 {
		return errors.New("the agent doesn't run as root")
	}
	if err := trySandbox(); err != nil {
		random := regexp.MustCompile(`(` + probePrefix + `|tmp-|/fd/)\w+`)
		return errors.New(random.ReplaceAllString(err.Error(), "$1*"))
	}
	return nil
}

func trySandbox() error {
	dir, err := os.MkdirTemp("", probePrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	plan := &sandbox.Plan{Stage: dir, Private: true, PrivateShm: true, Binds: sandbox.System()}
	return probe(supervisor.Spec{Label: "probe", StateDir: dir, Sandbox: plan})
}

// probe has a supervisor set up a spec that has no Argv.
func probe(spec supervisor.Spec) error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	_, err = supervisor.Start("probe", spec, null, null)
	return err
}
