package device_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

// TestDriverVersions gives a node of each driver the same GPUs and the same trouble.
func TestDriverVersions(t *testing.T) {
	t.Parallel()
	const (
		byCatalogue = "XID 109 (a context switch timed out), at"
		byDriver    = "NVIDIA's driver asks for a reset of the GPU, after XID 109"
		notReady    = "check Fabric Manager"
	)
	drivers := []struct {
		major            int
		memory           string
		fabric, afterXID string
	}{
		{470, "81320 MiB", "", byCatalogue},
		{535, "81920 MiB", notReady, byCatalogue},
		{570, "81920 MiB", notReady, byDriver},
		{615, "81920 MiB", notReady, byDriver},
	}
	var nodes []harness.NodeSpec
	var standIns []*gputest.StandIn
	var machines [][]gputest.GPU
	for _, driver := range drivers {
		gpus := gputest.GPUs(strconv.Itoa(driver.major), 2)
		gpus[0].ReservedMiB, gpus[1].Fabric = 600, &gputest.Fabric{State: gputest.FabricInProgress}
		standIn := gputest.New(t, gpus, gputest.Driver(driver.major))
		node := onStandIn(standIn)
		node.NoDriver = true
		nodes, standIns, machines = append(nodes, node), append(standIns, standIn), append(machines, gpus)
	}
	c := harness.Start(t, harness.Options{Nodes: nodes, NoController: true})

	for i, driver := range drivers {
		gpus := machines[i]
		attributes := groups(c, i+1, 2)[gpus[0].UUID].Attributes
		assert.Equal(t, driver.memory, attributes[names.AttrMemory].String())
		assert.Equal(t, "81320 MiB", attributes[names.AttrUsableMemory].String())
		waitHealthOn(c, i+1, gpus[1].UUID, driver.fabric)
		job{name: fmt.Sprint("on-", driver.major), devices: milli(500, attribute("uuid", "=", gpus[0].UUID))}.submit(c)
	}
	for i, driver := range drivers {
		env := variables(c, c.WaitAllocs(fmt.Sprint("on-", driver.major), 1, "running")[0].ID)
		assert.Equal(t, "40660", env[names.EnvGPUMemory])
		standIns[i].Update(t, func(s *gputest.State) {
			s.GPUs[0].XIDs, s.GPUs[0].Recovery = []int{109}, gputest.RecoveryReset
			s.GPUs[1].XIDs, s.GPUs[1].Fabric.State = []int{94}, gputest.FabricCompleted
		})
	}
	for i, driver := range drivers {
		waitHealthOn(c, i+1, machines[i][0].UUID, driver.afterXID)
		waitLog(c, i+1, "xid=94")
		waitHealthOn(c, i+1, machines[i][1].UUID, "")
	}
}
