package fit_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/booking"
	"caravan/internal/names"
	"caravan/internal/sched"
)

func TestAShareByMemoryHoldsThatMuchOnEveryGPUThatItMayGet(t *testing.T) {
	newer, older := node("newer", "T4"), node("older", "T4")
	newer.GPUs[0].UsableMiB, older.GPUs[0].UsableMiB = 15400, 15600
	c := fit.NewCluster([]*nomad.Node{newer, older}, nil)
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
	plain, mps := node("plain", "T4", "T4"), node("mps", "T4")
	mps.Attributes = map[string]string{names.NodeAttrMPS: "true"}
	for _, n := range []*nomad.Node{plain, mps} {
		n.GPUs[0].SetAttributes(map[string]*api.Attribute{names.AttrComputeMode: {StringVal: new(names.ComputeExclusive)}})
	}
	c := fit.NewCluster([]*nomad.Node{plain, mps}, nil)
	filter := func(task *api.Task) *sched.GPUFilter { return groupOf(t, c, task).Variants[0].Shares[0].GPUs }

	require.Nil(t, filter(jobtest.Task("t", 1000)))
	for _, task := range []*api.Task{jobtest.Task("t", 500), jobtest.Task("t").SetMeta("gang_gpu_memory", "1GiB")} {
		f := filter(task)
		require.Equal(t, []uint64{0b10, 0b1}, f.Mask)
		require.Equal(t, []string{"with GPUs in exclusive compute mode, which take no fractions without MPS", ""}, byNode(f.Cause, f.Causes))
	}
	container := jobtest.Task("t", 500)
	container.Driver = "docker"
	f := filter(container)
	require.Equal(t, []uint64{0b10, 0}, f.Mask)
	require.Contains(t, byNode(f.Cause, f.Causes)[1], "only under the caravan driver's MPS")

	plain.GPUs[0].SliceMilli, plain.GPUs[1].SliceMilli = 50, 50
	c = fit.NewCluster([]*nomad.Node{plain}, nil)
	require.Nil(t, filter(jobtest.Task("t", 990)), "the share is rounded up to a whole GPU")
}

func TestWhichGroupsAreKeptOnDifferentGPUs(t *testing.T) {
	c := fit.NewCluster([]*nomad.Node{node("n", "T4")}, nil)
	for _, test := range []struct {
		meta     map[string]string
		sets     []int
		optional bool
	}{
		{nil, []int{0, 0, 0}, false},
		{map[string]string{"gang_framework": "mpi"}, []int{0, 0, 0}, false},
		{map[string]string{"gang_distinct_gpus": "true"}, []int{2, 3, 4}, false},
		{map[string]string{"gang_framework": "jax"}, []int{1, 1, 0}, true},
		{map[string]string{"gang_framework": "pytorch", "gang_distinct_gpus": "true"}, []int{1, 1, 4}, false},
		{map[string]string{"gang_framework": "pytorch", "gang_distinct_gpus": "false"}, []int{0, 0, 0}, false},
	} {
		group := func(name string) *api.TaskGroup { return jobtest.Group(name, 2, jobtest.Task("t", 250)) }
		job := jobtest.Held("j", group("master"), group("worker"), group("monitor").SetMeta("gang_ranked", "false"))
		job.Meta = test.meta
		spec := jobtest.Read(t, job).Spec
		require.NoError(t, spec.Problem)
		d := c.Demand(spec, c.Demand(spec, nil))
		sets := []int{d.Groups[0].DistinctSet, d.Groups[1].DistinctSet, d.Groups[2].DistinctSet}
		require.Equal(t, test.sets, sets, test.meta)
		require.Equal(t, test.optional, d.DistinctOptional, test.meta)
	}
}

func TestAMemberKeepsOffItsSiblingsGPUsOnlyForNow(t *testing.T) {
	c := fit.NewCluster([]*nomad.Node{node("a", "T4", "T4"), node("b", "T4")}, nil)
	group := groupOf(t, c, jobtest.Task("t", 250))
	f := c.WithoutGPUsOf(group, []sched.Member{{Node: 0, GPUs: []sched.BookedShare{{GPU: 1, Milli: 250}}}}).Variants[0].Shares[0].GPUs
	require.Equal(t, []uint64{0b01, 0b1}, []uint64{f.Mask[0] & 0b11, f.Mask[1] & 0b1})
	require.Equal(t, uint64(0b11), f.Lasting.Mask[0]&0b11)
	require.Nil(t, group.Variants[0].Shares[0].GPUs, "other jobs have the same variants")
}
