package replay

import (
	"fmt"
	"slices"
	"strings"

	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/sched"
)

func schedNodes(nodes []trace.Node, levels []string) []sched.Node {
	out := make([]sched.Node, len(nodes))
	for i, n := range nodes {
		id := fmt.Sprintf("%06d", i)
		out[i] = sched.Node{ID: id, Name: n.Name, Capacity: sched.Resources{CPU: n.CPU, Memory: n.Memory}}
		for gpu, model := range n.GPUs {
			out[i].GPUs = append(out[i].GPUs, sched.GPU{UUID: fmt.Sprint(id, "/", gpu), Model: model})
		}
		for _, level := range levels {
			domain := n.Label(level)
			if level == sched.HostLevel {
				domain = id
			}
			out[i].Domains = append(out[i].Domains, domain)
		}
	}
	return out
}

// translator turns jobs into gangs. Those that accept the same models share a filter.
type translator struct {
	nodes   []trace.Node
	filters map[string]*sched.GPUFilter
	config  sched.Config
	// ownQueue applies the queues' rules on namespaces. anyQueue ignores them, for jobs that name no namespace.
	ownQueue, anyQueue sched.QueueFinder
}

func newTranslator(options Options) *translator {
	open := options.Config
	open.Queues = slices.Clone(open.Queues)
	for i := range open.Queues {
		open.Queues[i].Namespaces = nil
	}
	return &translator{
		nodes: options.Nodes, filters: map[string]*sched.GPUFilter{},
		config: options.Config, ownQueue: options.Config.QueueFinder(), anyQueue: open.QueueFinder(),
	}
}

func (t *translator) translate(index int, j *trace.Job) (sched.Gang, error) {
	group := sched.Group{Name: "members", Count: j.Members, Resources: sched.Resources{CPU: j.CPU, Memory: j.Memory}}
	if j.GPUs > 0 {
		group.Variants = []sched.Variant{{Shares: slices.Repeat([]sched.Share{{Milli: j.Milli, GPUs: t.filter(j.Models)}}, j.GPUs)}}
	}
	queue, err := t.queue(j)
	if err == nil && j.Topology != "" {
		err = t.config.CheckLevel(j.Topology)
	}
	return sched.Gang{
		ID: fmt.Sprintf("%07d", index), Queue: queue, Owner: j.User, Priority: j.Priority, Submitted: j.Arrival,
		Groups: []sched.Group{group}, Topology: sched.Topology{Required: j.Topology},
		Mobility: j.Mobility, Throughput: j.Throughput,
	}, err
}

func (t *translator) queue(j *trace.Job) (string, error) {
	if len(t.config.Queues) == 0 {
		return sched.DefaultQueue, nil
	}
	if j.Namespace == "" {
		return t.anyQueue("default", j.Queue, j.Priority)
	}
	return t.ownQueue(j.Namespace, j.Queue, j.Priority)
}

func (t *translator) filter(models []string) *sched.GPUFilter {
	key := strings.Join(models, "|")
	if filter, known := t.filters[key]; known || len(models) == 0 {
		return filter
	}
	filter := &sched.GPUFilter{Mask: make([]uint64, len(t.nodes)), Models: models}
	for i, n := range t.nodes {
		for gpu, model := range n.GPUs {
			if slices.Contains(models, model) {
				filter.Mask[i] |= 1 << gpu
			}
		}
	}
	t.filters[key] = filter
	return filter
}
