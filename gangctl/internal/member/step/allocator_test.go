package step

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAnAllocatorBooksExactlyWhatFits(t *testing.T) {
	milli := rapid.SampledFrom([]int{100, 250, 333, 500, 1000})
	for seed := range 300 {
		c := Capacity{CPUs: rapid.IntRange(1, 16).Example(seed)}
		for _, m := range rapid.SliceOfN(milli, 0, 6).Example(seed) {
			c.GPUs = append(c.GPUs, Share{Milli: m})
		}
		need := Need{Milli: rapid.OneOf(milli, rapid.Just(2000)).Example(seed + 1), CPUs: seed % 3}
		allocator, used, steps := NewAllocator(c), make([]int, len(c.GPUs)), 0
		for gpus, ok := allocator.book(need); ok; gpus, ok = allocator.book(need) {
			steps++
			for _, i := range gpus {
				used[i] += need.Milli / len(gpus)
				require.LessOrEqual(t, used[i], c.GPUs[i].Milli)
			}
		}
		require.Equal(t, c.Fits(need, 1000), steps, "%v, %v", c, need)
		require.LessOrEqual(t, steps*need.CPUs, c.CPUs)
	}
}

func TestAStepGetsItsOwnMPSLimits(t *testing.T) {
	env := Env{"CUDA_VISIBLE_DEVICES=A", "CARAVAN_GPU_MILLI=500", "CARAVAN_GPU_MEMORY_MIB=8000", "CUDA_MPS_PIPE_DIRECTORY=/mps", "NOMAD_CPU_CORES=0-2,8"}
	c, err := CapacityOf(env)
	require.NoError(t, err)
	assert.Equal(t, 4, c.CPUs)
	assert.Subset(t, NewAllocator(c).bookingEnv(Need{Milli: 125}, []int{0}, env),
		[]string{"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=13", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=2000M"})

	_, err = CapacityOf(env.With("CUDA_VISIBLE_DEVICES=A,B"))
	require.ErrorContains(t, err, "one number for each of the 2 GPUs")
}

func TestAStepKeepsItsMembersWayOfNamingGPUs(t *testing.T) {
	env := Env{"CUDA_VISIBLE_DEVICES=2,5", "NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b", "CARAVAN_GPU_MILLI=1000,1000"}
	for visible, want := range map[string][]string{
		"2,5":         {"CUDA_VISIBLE_DEVICES=5", "NVIDIA_VISIBLE_DEVICES=GPU-b"},
		"GPU-b,GPU-a": {"CUDA_VISIBLE_DEVICES=GPU-a", "NVIDIA_VISIBLE_DEVICES=GPU-a"},
	} {
		c, err := CapacityOf(env.With("CUDA_VISIBLE_DEVICES=" + visible))
		require.NoError(t, err)
		assert.Subset(t, NewAllocator(c).bookingEnv(Need{Milli: 1000}, []int{1}, env), want)
	}
}

func TestAStepsPoolIsAPartOfWhatCUDAReports(t *testing.T) {
	// The step has 2,600 MiB, of which 2,000 are its pool.
	half := Share{Milli: 500, MemoryMiB: 5200}
	assert.Contains(t, GPUEnv([]Share{half}, 250, Env{"CARAVAN_GPU_FRACTION=0.4015"}), "CARAVAN_GPU_FRACTION=0.1515", "of the GPU's 10,400")
	assert.Contains(t, GPUEnv([]Share{half}, 250, Env{"CARAVAN_GPU_FRACTION=0.8030"}), "CARAVAN_GPU_FRACTION=0.3030", "of a hard limit of 5,200")
	assert.Contains(t, GPUEnv([]Share{{Milli: 1000, MemoryMiB: 10400}}, 250, nil), "CARAVAN_GPU_FRACTION=0.1515")
}

func TestAStepsFrameworksGetItsPoolUnlessTheJobChose(t *testing.T) {
	member := Env{
		"CARAVAN_GPU_FRACTION=0.4015", "XLA_PYTHON_CLIENT_MEM_FRACTION=0.4015", "CUPY_GPU_MEMORY_LIMIT=1000000",
		"PYTORCH_ALLOC_CONF=a:b,per_process_memory_fraction:0.4015",
	}
	assert.Subset(t, member.With(GPUEnv([]Share{{Milli: 500, MemoryMiB: 5200}}, 250, member)...), []string{
		"XLA_PYTHON_CLIENT_MEM_FRACTION=0.1515", "CUPY_GPU_MEMORY_LIMIT=1000000", "TF_FORCE_GPU_ALLOW_GROWTH=true",
		"PYTORCH_ALLOC_CONF=a:b,per_process_memory_fraction:0.1515",
	})
	assert.Contains(t, GPUEnv([]Share{{Milli: 1000, MemoryMiB: 10400}}, 250, nil), "CUPY_GPU_MEMORY_LIMIT=15.15%")
}
