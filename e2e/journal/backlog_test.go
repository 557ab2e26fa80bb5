//go:build long

package journal_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

// The manual says for how many jobs the backlog has room.
func TestTheBacklogHoldsAsManyJobsAsTheManualSays(t *testing.T) {
	t.Parallel()
	const jobs = 100
	hook := newReceiver(t)
	hook.hangs.Store(true)
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 8), NoController: true})
	c.AddController(harness.ControllerSpec{Config: hook.config, Env: []string{"CARAVAN_DATA_DIR=" + filepath.Dir(c.WriteFile("history.db", "damaged"))}})
	var ids []string
	for i := range jobs {
		ids = append(ids, submit(c, "-gpus", "1", "echo", fmt.Sprint("--seed=", i)))
	}
	for _, id := range ids {
		c.EndsAs(id, "succeeded")
	}
	type outboxes struct {
		Journal struct {
			Outboxes []struct {
				Name string
				Fill float64
			}
		}
	}
	room := map[string]float64{}
	for _, outbox := range await(c, "health", "/v1/health", nil, func(outboxes) bool { return true }).Journal.Outboxes {
		room[outbox.Name] = jobs / outbox.Fill
	}
	t.Logf("there is room for %.0f jobs in the history's outbox, and %.0f in the webhook's", room["history"], room["webhook"])
	for _, name := range []string{"history", "webhook"} {
		assert.Greater(t, room[name], 50_000.0, name)
		assert.Less(t, room[name], 1e6, name)
	}
}
