package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryProblemOfTheSlurmBlockIsReported(t *testing.T) {
	_, err := Parse("f.hcl", []byte(`slurm {
		cluster_name = "my cluster"
		default_partition = "cpu"
		default_memory_per_cpu = "lots"
		shards_per_gpu = 0
		partition "gpu" { queue = "lab" }
		partition "gpu" { pool = "" }
		account "a,b" {}
		qos "high" { priority = 101 }
		gpu_type "big" { models = [] }
		qos "low" { preemptable = true }
	}
	queue "lab" {
		queue "vision" {}
	}`))
	assert.EqualError(t, err, `f.hcl:2: cluster_name: "my cluster" must `+slurmNameRule+`
f.hcl:3: default_partition: there is no partition "cpu"
f.hcl:4: default_memory_per_cpu: "lots" is not a size of 1 MiB or more, such as "4GiB" or "4G"
f.hcl:5: shards_per_gpu: 0 must be from 1 to 1000
f.hcl:6: queue: "lab" is not one of vision
f.hcl:7: pool must name a node pool
f.hcl:7: there is already a partition block named "gpu"
f.hcl:8: account "a,b" needs a queue
f.hcl:8: the name of the account "a,b" must `+slurmNameRule+`
f.hcl:9: priority: 101 must be from 1 to 100
f.hcl:10: gpu_type "big" needs the models that it stands for, as in models = ["NVIDIA A100-SXM4-80GB"]
f.hcl:11: unknown setting "preemptable" (the nearest is "preemptible")`)
}

func TestMemoryPerCPUIsBinaryInEachSpelling(t *testing.T) {
	for _, size := range []string{`"4GiB"`, `"4G"`, `"4096M"`, `4096`} {
		c, err := Parse("f.hcl", []byte("slurm { default_memory_per_cpu = "+size+" }"))
		require.NoError(t, err)
		assert.Equal(t, 4096, c.Slurm.DefaultMemoryPerCPUMiB, size)
	}
}
