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
