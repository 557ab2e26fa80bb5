package upgrade_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

func TestPausedJobsStayPausedThroughADowngrade(t *testing.T) {
	t.Parallel()
	s := &site{folder: harness.TempDir(t), released: releasedPrograms(t), current: harness.Programs(t)}
	install(t, s.folder, s.current.Gangctl, s.current.DevicePlugin, s.current.DriverPlugin)
	s.Cluster = harness.Start(t, harness.Options{Programs: programsIn(s.folder), ACL: true, Nodes: harness.Nodes(1, 1)})
	alice := s.User("alice")
	submit := func(args ...string) string {
		return strings.TrimSpace(alice.Gangctl(append([]string{"submit", "-gpus", "1", "-memory", "32"}, args...)...))
	}
	useController := func(gangctl string) {
		harness.Stop(s.Controller())
		install(t, s.folder, gangctl)
		s.Restart(s.Controller())
	}

	// One member of the array has run when it is paused, and the other has only waited.
	array := submit("-array", "0-1", "sleep", "600")
	s.WaitReason(array, "running", "1 of 2 members run")
	gang, short := submit("sleep", "600"), submit("true")
	alice.Gangctl("pause", gang, short, array)
	s.WaitStatus(array, "no member to run", func(status harness.Status) bool { return len(status.Members) == 0 })
	alice.Gangctl("resume", short)
	s.EndsAs(short, "succeeded")

	useController(s.released.Gangctl)
	// The youngest job gets the only GPU, so none of the others is in line.
	s.EndsAs(submit("true"), "succeeded")
	assert.Equal(t, "succeeded", s.Status(short).State)
	s.WaitReason(gang, "invalid", "format 3")
	assert.Empty(t, s.Allocs(gang))

	useController(s.current.Gangctl)
	s.WaitReason(gang, "queued", "paused by alice")
	alice.Gangctl("resume", array)
	assert.Regexp(t, `"user": *"alice"`, s.WaitReason(array, "running", "1 of 2 members run").JSON)
}
