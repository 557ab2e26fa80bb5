package arrays_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

func testSingleTasks(t *testing.T, c *harness.Cluster) {
	a := submit(c, "await end", "-array", "1-7", "-max-parallel", "2")
	a.waitStart("1.1")
	a.waitStart("2.1")
	dependent := strings.TrimSpace(c.Gangctl("submit", "-after-success", a.id+"[5]", "--", "true"))
	doomed := strings.TrimSpace(c.Gangctl("submit", "-after-success", a.id+"[3]", "--", "true"))
	assert.Contains(t, c.TryGangctl("cancel", "-index", "9", a.id).Stderr, "has no task with the index 9")

	// The tasks 1 and 2 run, and the others are no jobs yet.
	c.Gangctl("pause", "-index", "4", a.id)
	assert.Equal(t, a.id+"[1,3] is cancelled\n", c.Gangctl("cancel", "-index", "1,3", a.id))
	c.Gangctl("pause", "-index", "2", a.id)
	a.waitStart("5.1")
	a.waitStart("6.1")
	c.EndsAs(doomed, "cancelled")
	c.Gangctl("update", "-max-parallel", "3", a.id)
	a.waitStart("7.1")
	a.tell("end")
	c.EndsAs(dependent, "succeeded")
	c.WaitReason(a.id, "running", "3 have succeeded and 0 have failed")
	assert.ElementsMatch(t, []string{"1.1", "2.1", "5.1", "6.1", "7.1"}, a.starts())

	c.Gangctl("resume", "-index", "2,4", a.id)
	status := a.endsAs("cancelled")
	assert.ElementsMatch(t, []string{"2.2", "4.1"}, a.starts()[5:])
	assert.Equal(t, counts{Total: 7, Succeeded: 5, Cancelled: 2}, status.Parts)
	assert.Empty(t, status.FailedMembers)
	assert.Equal(t, "1,3", a.history(7).CancelledIndexes)
}
