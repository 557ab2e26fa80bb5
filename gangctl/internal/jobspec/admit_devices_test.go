package jobspec_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
)

// pinnedBlocks admits a task with a GPU of its own for each share, named as in "gpu0".
func pinnedBlocks(t *testing.T, task *api.Task) []*api.RequestedDevice {
	spec := jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 2, task))).Spec
	require.NoError(t, spec.Problem)
	plan := jobtest.Plan(spec, "token")
	for i := range plan.Groups[0].Shares {
		first, second := fmt.Sprint("gpu", i), fmt.Sprint("other", i)
		plan.Groups[0].Shares[i].GPUs, plan.Groups[0].Shares[i].Order = []string{first, second}, [][]string{{first}, {second}}
	}
	raw, err := spec.Admit(plan)
	require.NoError(t, err)
	var admitted api.Job
	require.NoError(t, json.Unmarshal(raw, &admitted))
	return admitted.TaskGroups[0].Tasks[0].Resources.Devices
}

func TestBlocksOfOneNameAreIdentical(t *testing.T) {
	for _, counts := range [][]uint64{{2000}, {8000}, slices.Repeat([]uint64{1000}, 8), {300, 300}, {500, 3000, 200, 1000, 100, 100}} {
		byName := map[string]*api.RequestedDevice{}
		for _, block := range pinnedBlocks(t, jobtest.Task("t", counts...)) {
			if other := byName[block.Name]; other != nil {
				require.Equal(t, other, block, counts)
			}
			byName[block.Name] = block
		}
	}
}

func TestOnlyWholeGPUsThatAreAskedForAlikeShareTheirPins(t *testing.T) {
	task := jobtest.Task("t", 1000, 500, 1000, 1000)
	task.Resources.Devices[2].Name = "nvidia/milligpu/H100"
	var pins []string
	for _, block := range pinnedBlocks(t, task) {
		pins = append(pins, fmt.Sprint(block.Name, " ", block.Constraints[0].RTarget, " ", block.Affinities[0].RTarget))
	}
	require.Equal(t, []string{
		"nvidia/milligpu gpu0,other0,gpu3,other3 gpu0,gpu3",
		"nvidia/milligpu/ gpu1,other1 gpu1",
		"milligpu gpu2,other2 gpu2",
		"nvidia/milligpu gpu0,other0,gpu3,other3 gpu0,gpu3",
	}, pins)
}

func TestATaskWithMoreKindsOfBlockThanSpellingsIsWarned(t *testing.T) {
	warnings := func(fractions int) string {
		task := jobtest.Task("t", slices.Repeat([]uint64{100}, fractions)...)
		return strings.Join(jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 1, task))).Spec.Differences(), "\n")
	}
	require.Empty(t, warnings(5))
	require.Contains(t, warnings(6), "Nomad restarts it whenever the job grows")
}
