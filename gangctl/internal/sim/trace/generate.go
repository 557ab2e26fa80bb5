package trace

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"caravan/internal/placement"
	"caravan/internal/suggest"
)

// Random returns a seeded source. Each purpose passes a stream number of its own, so that one seed serves them all.
func Random(seed, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, stream))
}

// Servers returns count copies of a node, each with a name of its own.
func Servers(count int, template Node) []Node {
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = template
		nodes[i].Name = fmt.Sprintf("server-%d", i)
	}
	return nodes
}

// Size is a GPU demand, and how often it occurs relative to the others of a mix.
type Size struct {
	// Milli is below 1000, or whole thousands.
	Milli  int
	Weight float64
}

// Mixes returns the names of the mixes that Sizes knows.
func Mixes() []string { return []string{"fractional", "philly", "fragmentation"} }

// Sizes returns a mix by name.
func Sizes(mix string) ([]Size, error) {
	switch mix {
	case "fractional":
		return []Size{{100, 10}, {200, 10}, {250, 12}, {300, 10}, {400, 8}, {500, 15}, {600, 6}, {700, 5}, {750, 4}, {1000, 13}, {2000, 4}, {4000, 2}, {8000, 1}}, nil
	case "philly":
		return []Size{{1000, 70}, {2000, 10}, {4000, 15}, {8000, 5}}, nil
	case "fragmentation":
		return []Size{{1000, 55}, {2000, 30}, {4000, 15}}, nil
	default:
		return nil, fmt.Errorf("unknown workload %q; the nearest is %q (there are %s)", mix, suggest.Nearest(mix, Mixes()), strings.Join(Mixes(), ", "))
	}
}

// Generator makes jobs that need no CPU or memory. They arrive at random, one a minute on average,
// and their durations are log-uniform from 5 minutes to 8 hours.
type Generator struct {
	Sizes []Size
	// MemberGPUs, unless 0, makes a job of more GPUs a gang of equal members of at most that many GPUs.
	MemberGPUs int
	Seed       uint64
}

// Jobs returns the first jobs of the generator's sequence.
func (g Generator) Jobs(count int) []Job {
	const meanGap, shortest, longest = 60, 300, 8 * 3600
	random, now := Random(g.Seed, 1), 0.0
	var cumulativeWeights []float64
	total := 0.0
	for _, size := range g.Sizes {
		total += size.Weight
		cumulativeWeights = append(cumulativeWeights, total)
	}
	jobs := make([]Job, count)
	for i := range jobs {
		at, _ := slices.BinarySearch(cumulativeWeights, random.Float64()*total)
		milli := g.Sizes[at].Milli
		job := Job{
			Name: fmt.Sprintf("job-%d", i), Members: 1, Priority: DefaultPriority,
			GPUs: (milli + placement.Whole - 1) / placement.Whole, Milli: min(milli, placement.Whole),
			Arrival: math.Round(now), Duration: math.Round(shortest * math.Pow(longest/shortest, random.Float64())),
		}
		for gpus := job.GPUs; g.MemberGPUs > 0 && (job.GPUs > g.MemberGPUs || job.GPUs*job.Members != gpus); {
			job.Members++
			job.GPUs = gpus / job.Members
		}
		jobs[i] = job
		now += random.ExpFloat64() * meanGap
	}
	return jobs
}
