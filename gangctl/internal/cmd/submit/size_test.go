package submit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"caravan/gangctl/internal/report"
)

func TestDefaultMemory(t *testing.T) {
	node := func(gpus, gibibytes, milli int) report.NodeShape {
		return report.NodeShape{GPUs: gpus, MemoryMiB: gibibytes << 10, MemberMilli: milli}
	}
	for want, shapes := range map[int][]report.NodeShape{
		128 << 10: {node(8, 2048, 8000)},
		4 << 10:   {node(8, 2048, 250)},
		8 << 10:   {node(8, 2048, 2000), node(4, 32, 2000)},
		1 << 10:   {node(8, 4, 1000)},
	} {
		assert.Equal(t, want, defaultMemory(shapes))
	}
}

func TestTheDefaultMemoryCostsNoNodeAMember(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		milli := rapid.SampledFrom([]int{1, 100, 333, 1000, 2000, 8000}).Draw(t, "milli")
		shapes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) report.NodeShape {
			return report.NodeShape{
				GPUs: rapid.IntRange(1, 16).Draw(t, "gpus"), MemoryMiB: rapid.IntRange(512, 2<<20).Draw(t, "memory"), MemberMilli: milli,
			}
		}), 1, 4).Draw(t, "shapes")
		memory := defaultMemory(shapes)
		require.GreaterOrEqual(t, memory, leastMemoryMiB)
		for _, s := range shapes {
			require.GreaterOrEqual(t, s.MemoryMiB/memory, min(s.GPUs*1000/milli, s.MemoryMiB/leastMemoryMiB))
		}
	})
}

func TestPrintingWithoutAClusterScalesTheMemoryAndSaysSo(t *testing.T) {
	jobspec, complaint := printJob(t, "-gpus", "4", "true")
	assert.Contains(t, jobspec, "memory = 65536")
	assert.Contains(t, complaint, "65536 MiB may be more than the nodes have")

	jobspec, complaint = printJob(t, "true")
	assert.Contains(t, jobspec, "memory = 1024")
	assert.Empty(t, complaint)
}

func TestTheWarningOfAJobOutOfLine(t *testing.T) {
	const reason = `needs 16384 MiB, and can never start under the limit of 4096 MiB of queue "small"`
	r := &request{options: options{memoryMiB: 16384}}
	assert.NotContains(t, r.outOfLineWarning(reason, false), "-memory")
	r.memoryByDefault = true
	assert.Contains(t, r.outOfLineWarning(reason, false), "16384 MiB for each member is only the default")
	assert.Equal(t, "the job has to wait: the reservation", r.outOfLineWarning("the reservation", true))
}
