//go:build long

package limits_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// Alice submits first, and her jobs are half as long and half as large as Bob's. In the order of arrival he would get
// nothing. The time is taken from Nomad's allocations, and not from the controller's accounts.
func TestTwoUsersWithEndlessDemandGetEqualGPUTime(t *testing.T) {
	const length = 4 * time.Minute
	c := harness.Start(t, harness.Options{
		Nodes: harness.Nodes(2, 4), ACL: true,
		Controller: harness.ControllerSpec{Config: `
			fair_share { half_life = "5m" }
			backfill { reservation_wait = "1s" }
			queue "default" { user_fair_share = true }`},
	})
	arrays := map[string]string{
		"alice": sleeper(c.User("alice"), "default", 8, "-n", "2000", "-gpus", "1"),
		"bob":   sleeper(c.User("bob"), "default", 16, "-n", "2000", "-gpus", "2"),
	}
	gpus, from := map[string]float64{"alice": 1, "bob": 2}, time.Now()
	time.Sleep(length)

	allocs, _, err := c.API.Allocations().List(nil)
	require.NoError(t, err)
	until, spent := time.Now(), map[string]float64{}
	for _, alloc := range allocs {
		for name, array := range arrays {
			if strings.HasPrefix(alloc.JobID, array) {
				end := until
				if alloc.ClientStatus == "complete" {
					end = time.Unix(0, alloc.ModifyTime)
				}
				spent[name] += gpus[name] * end.Sub(time.Unix(0, alloc.CreateTime)).Seconds()
			}
		}
	}
	capacity := 8 * until.Sub(from).Seconds()
	t.Logf("of %.0f GPU-seconds, alice had %.0f and bob %.0f", capacity, spent["alice"], spent["bob"])
	assert.Greater(t, spent["alice"]+spent["bob"], capacity/2)
	assert.InDelta(t, spent["alice"], spent["bob"], 0.1*min(spent["alice"], spent["bob"]))
}
