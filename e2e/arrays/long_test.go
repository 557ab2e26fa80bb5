//go:build long

package arrays_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

func TestLongTasksSpreadOverAllTheRoom(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(2, 2)})
	a := submit(c, "until [ -e end ]; do sleep 1; done", "-n", "100", "-gpus", "0.1", "-reuse-members")
	c.Eventually("a task on each tenth of a GPU", func() bool { return len(a.starts()) == 40 })
	assert.ElementsMatch(t, firstAttempts(0, 39), a.starts())
	a.tell("end")
	a.endsAs("succeeded")
	assert.ElementsMatch(t, firstAttempts(0, 99), a.starts())
}

// The controller is frozen, so that the member's request has a connection and gets no answer.
func TestAMemberThatGetsNoAnswerStillTellsOfItsSuccess(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 0)})
	a := submit(c, `[ "$GANG_INDEX" != 1 ] || await end; [ "$GANG_INDEX" != 3 ] || exit 253`, "-n", "4", "-max-parallel", "1", "-reuse-members", "-retries", "0")
	a.waitStart("1.1")
	alloc := c.Status(a.id).Members[0].AllocID
	harness.Pause(c.Controller())
	a.tell("end")
	c.Eventually("the member to give up", func() bool { return c.Alloc(alloc).ClientStatus == "failed" })
	harness.Resume(c.Controller())
	assert.Equal(t, []failedMember{{3, 251}}, a.endsAs("failed").FailedMembers)
	assert.Equal(t, firstAttempts(0, 3), a.starts())
}
