package fit_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/booking"
	"caravan/internal/names"
	"caravan/internal/sched"
)

func TestANodeWithTooFewAcceptedGPUsSaysWhichTestTheyFailed(t *testing.T) {
	c := clusterOf(readyNode("enough", "T4", "T4"), readyNode("mixed", "T4", "A100"), readyNode("small", "T4"))
	for _, test := range []struct {
		task   *api.Task
		causes []string
	}{
		{deviceTask("nvidia/gpu/A100", 1), []string{`without a GPU named "A100"`, "", `without a GPU named "A100"`}},
		{deviceTask("nvidia/gpu/T4", 2), []string{"", `without 2 GPUs named "T4"`, ""}},
		{deviceTask("nvidia/gpu", 2), []string{"", "without 2 GPUs of one model", ""}},
		{
			deviceTask("nvidia/milligpu", 2000, api.NewConstraint("${device.model}", "=", "T4")),
			[]string{"", "with GPUs excluded by the constraint ${device.model} = T4", ""},
		},
	} {
		filter := groupOf(t, c, test.task).Variants[0].Shares[0].GPUs
		assert.Equal(t, test.causes, causesByNode(filter.Cause, filter.Causes))
	}
}

func TestAFilterListsItsModelsOnlyIfItLeavesOneOut(t *testing.T) {
	c := clusterOf(readyNode("a", "T4", "H100", "A100", "A100"))
	models := func(operator, value string) []string {
		task := deviceTask("nvidia/milligpu", 500, api.NewConstraint("${device.ids}", operator, value))
		return groupOf(t, c, task).Variants[0].Shares[0].GPUs.Models
	}
	require.Equal(t, []string{"A100", "H100", "T4"}, c.Models())
	require.Equal(t, []string{"A100", "T4"}, models("set_contains_any", "a0,a3"))
	require.Nil(t, models("set_contains_any", "a0,a1,a2"))
}

func TestEachSliceSizeIsAVariantWithTheShareRoundedUp(t *testing.T) {
	coarse, fine := readyNode("coarse", "T4"), readyNode("fine", "T4")
	coarse.GPUs[0].SliceMilli = 100
	c := clusterOf(coarse, fine)
	demand := c.Demand(specOf(t, jobOf(jobtest.Task("t", 250))), nil)
	variants := demand.Groups[0].Variants
	require.Equal(t, [][]int{{1, 100}}, demand.SliceMilli)
	require.Equal(t, []int{250, 300}, []int{variants[0].Shares[0].Milli, variants[1].Shares[0].Milli})
	require.Equal(t, [][]string{{"fine0"}, {"coarse0"}}, [][]string{allowedGPUs(c, variants[0]), allowedGPUs(c, variants[1])})
}

func TestANodeWhoseMPSIsDownTakesNoFractionsUnderOurDriver(t *testing.T) {
	node := readyNode("n", "T4")
	node.Attributes[names.NodeAttrMPSDown] = "true"
	c := clusterOf(node)
	container := jobtest.Task("t", 500)
	container.Driver = "docker"
	require.Empty(t, allowedGPUs(c, groupOf(t, c, jobtest.Task("t", 500)).Variants[0]))
	require.Equal(t, []string{"n0"}, allowedGPUs(c, groupOf(t, c, jobtest.Task("t", 1000)).Variants[0]))
	require.Equal(t, []string{"n0"}, allowedGPUs(c, groupOf(t, c, container).Variants[0]))
}

func TestAShareThatIsLargerThanTheGPUsSaysSo(t *testing.T) {
	c := clusterOf(readyNode("a", "T4"), readyNode("b"))
	f := groupOf(t, c, jobtest.Task("t").SetMeta("gang_gpu_memory", "20000MiB")).Variants[0].Shares[0].GPUs
	require.Equal(t, []string{"with GPUs smaller than 20000 MiB", ""}, causesByNode(f.Cause, f.Causes))
}

func TestOnlyABlockForNvidiasPluginKeepsToOneModel(t *testing.T) {
	c := clusterOf(readyNode("mixed", "T4", "A100", "H100", "A100", "H100"), readyNode("alike", "T4", "T4"))
	masks := func(label string, count uint64) (all [][]uint64) {
		task := jobtest.Task("t", count)
		task.Resources.Devices[0].Name = label
		for _, variant := range groupOf(t, c, task).Variants {
			if f := variant.Shares[0].GPUs; f != nil {
				all = append(all, f.Mask)
			}
		}
		return all
	}
	require.Equal(t, [][]uint64{{0b01010, 0b11}, {0b10100, 0b11}}, masks("nvidia/gpu", 2))
	require.Empty(t, masks("nvidia/gpu", 1))
	require.Empty(t, masks("nvidia/milligpu", 2000))
}

func TestAGroupThatNeedsBothModelsOfANodeGetsThem(t *testing.T) {
	c := clusterOf(readyNode("mixed", "T4", "A100", "H100", "A100", "H100"))
	task := jobtest.Task("t", 2)
	task.Resources.Devices[0].Name = "nvidia/gpu"
	variants := c.Demand(jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 2, task))).Spec, nil).Groups[0].Variants
	require.Equal(t, []uint64{0b11110}, variants[len(variants)-1].Shares[0].GPUs.Mask)
}

func TestAShareByMemoryHoldsThatMuchOnEveryGPUThatItMayGet(t *testing.T) {
	newer, older := readyNode("newer", "T4"), readyNode("older", "T4")
	newer.GPUs[0].UsableMiB, older.GPUs[0].UsableMiB = 15400, 15600
	c := clusterOf(newer, older)
	shareOf := func(size string) sched.Share {
		variants := groupOf(t, c, jobtest.Task("t").SetMeta("gang_gpu_memory", size)).Variants
		require.Len(t, variants, 1, "a gang can span both nodes")
		return variants[0].Shares[0]
	}
	held := func(milli int) int64 {
		return booking.Booking{Milli: milli, GPUMemoryMiB: 16000, ReservedMiB: 600}.MemoryMiB()
	}
	half := shareOf("8000MiB")
	require.Nil(t, half.GPUs)
	require.GreaterOrEqual(t, held(half.Milli), int64(8000))
	require.Less(t, held(half.Milli-1), int64(8000))

	nominal := shareOf("16000MiB")
	require.Equal(t, 1000, nominal.Milli)
	require.Nil(t, nominal.GPUs)
	require.Equal(t, []uint64{0, 0}, shareOf("16001MiB").GPUs.Mask)
}

func TestAGPUInExclusiveModeTakesFractionsOnlyUnderMPS(t *testing.T) {
	plain, mps := readyNode("plain", "T4", "T4"), readyNode("mps", "T4")
	mps.Attributes = map[string]string{names.NodeAttrMPS: "true"}
	for _, n := range []*nomad.Node{plain, mps} {
		n.GPUs[0].SetAttributes(map[string]*api.Attribute{names.AttrComputeMode: {StringVal: new(names.ComputeExclusive)}})
	}
	c := clusterOf(plain, mps)
	filter := func(task *api.Task) *sched.GPUFilter { return groupOf(t, c, task).Variants[0].Shares[0].GPUs }

	require.Nil(t, filter(jobtest.Task("t", 1000)))
	for _, task := range []*api.Task{jobtest.Task("t", 500), jobtest.Task("t").SetMeta("gang_gpu_memory", "1GiB")} {
		f := filter(task)
		require.Equal(t, []uint64{0b10, 0b1}, f.Mask)
		require.Equal(t, []string{"with GPUs in exclusive compute mode, which take no fractions without MPS", ""}, causesByNode(f.Cause, f.Causes))
	}
	container := jobtest.Task("t", 500)
	container.Driver = "docker"
	f := filter(container)
	require.Equal(t, []uint64{0b10, 0}, f.Mask)
	require.Contains(t, causesByNode(f.Cause, f.Causes)[1], "only under the caravan driver's MPS")

	plain.GPUs[0].SliceMilli, plain.GPUs[1].SliceMilli = 50, 50
	c = clusterOf(plain)
	require.Nil(t, filter(jobtest.Task("t", 990)), "the share is rounded up to a whole GPU")
}
