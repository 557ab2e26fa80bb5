package config

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/names"
)

// Slurm says what the options of Slurm's commands mean. docs/configuration.md describes it.
type Slurm struct {
	ClusterName string
	// DefaultPartition is "" to leave the choice to the controller.
	DefaultPartition string
	// DefaultMemoryPerCPUMiB is 0 where a job gets a node's memory in proportion to its CPUs.
	DefaultMemoryPerCPUMiB int
	ShardsPerGPU           int
	ReserveCores           bool
	// Partitions is in the file's order.
	Partitions []SlurmPartition
	// Accounts has the queue of each account, and GPUTypes the models of each type.
	Accounts map[string]string
	QOS      map[string]SlurmQOS
	GPUTypes map[string][]string
}

// SlurmPartition is a node pool. Queue may be "".
type SlurmPartition struct{ Name, Pool, Queue string }

// SlurmQOS is what a QOS changes. Fields that are zero change nothing.
type SlurmQOS struct {
	Queue       string
	Priority    int
	Preemptible *bool
}

func defaultSlurm() Slurm { return Slurm{ClusterName: "caravan", ShardsPerGPU: 8} }

// slurmName leaves out what separates names on Slurm's command lines.
var slurmName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+-]{0,63}$`) })

const slurmNameRule = `have 1 to 64 letters, digits, "_", ".", "+" and "-", and begin with none of the last three`

// readSlurm must come after the queues have been read.
func (c *Config) readSlurm(s *section) {
	slurm := &c.Slurm
	if get(s, "cluster_name", &slurm.ClusterName) && !slurmName().MatchString(slurm.ClusterName) {
		s.report("cluster_name", "cluster_name: %q must %s", slurm.ClusterName, slurmNameRule)
	}
	var memory string
	if get(s, "default_memory_per_cpu", &memory) {
		var err error
		// Sizes are binary in Slurm, so the spelling of the other settings means the same.
		if slurm.DefaultMemoryPerCPUMiB, err = slurmjob.ParseMemory(strings.TrimSuffix(memory, "iB")); err != nil || slurm.DefaultMemoryPerCPUMiB < 1 {
			s.report("default_memory_per_cpu", `default_memory_per_cpu: %q is not a size of 1 MiB or more, such as "4GiB" or "4G"`, memory)
		}
	}
	if get(s, "shards_per_gpu", &slurm.ShardsPerGPU) && (slurm.ShardsPerGPU < 1 || slurm.ShardsPerGPU > names.WholeGPU) {
		s.report("shards_per_gpu", "shards_per_gpu: %d must be from 1 to %d", slurm.ShardsPerGPU, names.WholeGPU)
	}
	get(s, "reserve_cores", &slurm.ReserveCores)

	partitions := readSlurmBlocks(s, "partition", func(name string, s *section) string {
		partition := SlurmPartition{Name: name, Pool: name, Queue: c.readSlurmQueue(s)}
		if get(s, "pool", &partition.Pool) && partition.Pool == "" {
			s.report("pool", "pool must name a node pool")
		}
		slurm.Partitions = append(slurm.Partitions, partition)
		return name
	})
	if get(s, "default_partition", &slurm.DefaultPartition) && (slurm.DefaultPartition == "" || len(partitions) > 0 && partitions[slurm.DefaultPartition] == "") {
		s.report("default_partition", "default_partition: there is no partition %q", slurm.DefaultPartition)
	}
	slurm.Accounts = readSlurmBlocks(s, "account", func(name string, s *section) string {
		if !s.has("queue") {
			s.report("", "account %q needs a queue", name)
		}
		return c.readSlurmQueue(s)
	})
	slurm.QOS = readSlurmBlocks(s, "qos", c.readSlurmQOS)
	slurm.GPUTypes = readSlurmBlocks(s, "gpu_type", readGPUType)
}

// readSlurmBlocks returns what each block of a kind says, by its name. It returns nil if there are none.
func readSlurmBlocks[T any](outer *section, kind string, read func(name string, s *section) T) (blocks map[string]T) {
	outer.namedBlocks(kind, func(name string, s *section) {
		if _, taken := blocks[name]; taken {
			s.report("", "there is already a %s block named %q", kind, name)
		} else if !slurmName().MatchString(name) {
			s.report("", "the name of the %s %q must %s", kind, name, slurmNameRule)
		}
		if blocks == nil {
			blocks = map[string]T{}
		}
		blocks[name] = read(name, s)
	})
	return blocks
}

func (c *Config) readSlurmQueue(s *section) (queue string) {
	if get(s, "queue", &queue) {
		s.oneOf("queue", queue, c.Sched.LeafQueues())
	}
	return queue
}

func (c *Config) readSlurmQOS(_ string, s *section) SlurmQOS {
	qos := SlurmQOS{Queue: c.readSlurmQueue(s)}
	if get(s, "priority", &qos.Priority) && (qos.Priority < 1 || qos.Priority > 100) {
		s.report("priority", "priority: %d must be from 1 to 100", qos.Priority)
	}
	get(s, "preemptible", &qos.Preemptible)
	return qos
}

func readGPUType(name string, s *section) (models []string) {
	if valid := get(s, "models", &models); !s.has("models") || valid && (len(models) == 0 || slices.Contains(models, "")) {
		s.report("models", `gpu_type %q needs the models that it stands for, as in models = ["NVIDIA A100-SXM4-80GB"]`, name)
	}
	return models
}
