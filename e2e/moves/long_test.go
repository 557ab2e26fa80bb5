//go:build long

package moves_test

import (
	"testing"

	"caravan/e2e/harness"
)

// A leader that is killed keeps its lock until that runs out, which takes long.
func TestTheLeaderIsKilledInMidMove(t *testing.T) {
	t.Parallel()
	controller := harness.ControllerSpec{Config: config}
	c := harness.Start(t, harness.Options{Controller: controller, Nodes: harness.Nodes(2, 1), ACL: true})
	c.AddController(controller)
	c.Run("failover", onNodes(func(t *testing.T, l *lane) {
		testFailover(t, l, func() { l.Controller().Kill() })
	}, "node-1", "node-2"))
}
