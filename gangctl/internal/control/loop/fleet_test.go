package loop

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// fleet is a controller whose mirror is made up: 8-GPU nodes in racks of 20, and the mix of gangs
// of the scheduler's own benchmarks. It has no Nomad to write to.
type fleet struct {
	*Controller
	t      testing.TB
	random *rand.Rand
	index  uint64
}

func newFleet(t testing.TB, nodes int) *fleet {
	cfg := config.Default()
	cfg.Levels = append([]config.Level{{Name: "rack", Attribute: "${meta.rack}"}}, cfg.Levels...)
	cfg.Sched.Levels = []string{"rack", sched.HostLevel}
	for i := range *benchQueues {
		cfg.Sched.Queues = append(cfg.Sched.Queues, sched.Queue{Name: fmt.Sprint("q", i), Weight: float64(1 + i%3), Quota: float64(5 * nodes / *benchQueues)})
	}
	c, err := New(cfg, nil, hclog.NewNullLogger(), nil)
	require.NoError(t, err)
	f := &fleet{Controller: c, t: t, random: rand.New(rand.NewPCG(1, 2))}
	c.books.busy = map[string]float64{}
	for i := range nodes {
		node := f.newNode(i)
		c.mirror.Nodes[node.ID] = node
	}
	return f
}

func (f *fleet) uuid() string {
	return fmt.Sprintf("%08x-0000-4000-8000-%012x", f.random.Uint32(), f.random.Uint64()>>16)
}

// newNode has as many attributes as a real one.
func (f *fleet) newNode(i int) *nomad.Node {
	n := &nomad.Node{
		Node: api.Node{
			ID: f.uuid(), Name: fmt.Sprintf("node-%05d", i), Datacenter: "dc1", NodePool: api.NodePoolDefault,
			Status: api.NodeStatusReady, SchedulingEligibility: api.NodeSchedulingEligible,
			Drivers:    map[string]*api.DriverInfo{names.Driver: {Detected: true, Healthy: true}},
			Attributes: map[string]string{}, Meta: map[string]string{"rack": fmt.Sprint("r", i/20)},
		},
		Capacity: sched.Resources{CPU: 96000, Memory: 768000, Disk: 1e6, Cores: 96}, CoreCPU: 1000, NetworkModes: []string{"host"},
	}
	for a := range 70 {
		n.Attributes[fmt.Sprint("some.node.attribute.", a)] = fmt.Sprint("value ", a)
	}
	for index := range 8 {
		gpu := nomad.GPU{UUID: "GPU-" + f.uuid(), Model: []string{"A100", "H100"}[i/20%2], Index: index, MemoryMiB: 81920, SliceMilli: 10}
		attributes := map[string]*api.Attribute{names.AttrModel: {StringVal: &gpu.Model}, names.AttrUUID: {StringVal: &gpu.UUID}}
		for a := range 16 {
			attributes[fmt.Sprint("attribute_", a)] = &api.Attribute{IntVal: new(int64(a))}
		}
		gpu.SetAttributes(attributes)
		n.GPUs, f.books.busy[gpu.UUID] = append(n.GPUs, gpu), 0.5
	}
	return n
}

func oneOf[T any](f *fleet, values ...T) T { return values[f.random.IntN(len(values))] }

func (f *fleet) newJob() *api.Job {
	milli, count := oneOf(f, 100, 250, 500, 500, 1000, 1000, 1000, 1000, 2000, 4000, 8000), oneOf(f, 1, 1, 1, 1, 1, 1, 1, 2, 4, 8, 16)
	device := &api.RequestedDevice{Name: "nvidia/milligpu", Count: new(uint64(milli))}
	if f.random.IntN(4) == 0 {
		device.Constraints = []*api.Constraint{api.NewConstraint("${device.attr.model}", "=", "H100")}
	}
	task := api.NewTask("train", names.Driver).SetConfig("command", "python").SetConfig("args", []string{"train.py", "--seed", f.uuid()})
	task.Resources = &api.Resources{
		CPU: new(milli * oneOf(f, 4, 8, 12)), MemoryMB: new(milli * oneOf(f, 16, 32, 48, 64)), Devices: []*api.RequestedDevice{device},
	}
	id := fmt.Sprint("job-", f.index)
	job := api.NewBatchJob(id, id, "global", api.JobDefaultPriority).AddTaskGroup(api.NewTaskGroup("w", count).AddTask(task))
	job.Constrain(api.NewConstraint(jobspec.HoldAttribute, api.ConstraintAttributeIsSet, "")).SetMeta("gang_queue", fmt.Sprint("q", f.random.IntN(*benchQueues)))
	if walltime := oneOf(f, "", "1h", "2h", "24h"); walltime != "" {
		job.SetMeta("gang_walltime", walltime)
	}
	if count > 1 && f.random.IntN(3) == 0 {
		job.SetMeta(oneOf(f, "gang_topology_required", "gang_topology_preferred"), "rack")
	}
	return job
}

func (f *fleet) submit(job *api.Job) jobspec.Key {
	job.Canonicalize()
	job.CreateIndex, job.SubmitTime = new(f.index+1), new(time.Now().UnixNano())
	raw, err := json.Marshal(job)
	require.NoError(f.t, err)
	return f.register(raw)
}

func (f *fleet) register(raw []byte) jobspec.Key {
	job, err := jobspec.Read(raw)
	require.NoError(f.t, err)
	require.NoError(f.t, job.Spec.Problem)
	f.index++
	job.Index, job.ModifyIndex = f.index, f.index
	f.mirror.SetJob(job.Key, job)
	return job.Key
}

func (f *fleet) arrive(jobs int) {
	for range jobs {
		f.submit(f.newJob())
	}
}

// fill runs the gangs that the scheduler admits, but for one in 50, which leaves room to decide on.
func (f *fleet) fill() {
	f.arrive(2 * len(f.mirror.Nodes))
	f.decide(f.t.Context())
	for _, admission := range f.decision.Admissions {
		if g := f.snapshot.gangs[admission.Gang]; f.random.IntN(50) > 0 {
			f.start(g, admission.Members)
		}
	}
	for key, g := range f.gangs {
		if g.Record == nil {
			delete(f.mirror.Entries, key)
		}
	}
}

// start leaves a gang as admitting it, placing it and opening its gate would.
func (f *fleet) start(g *gang, members []sched.Member) {
	choice := pin.Choice{Nodes: f.cluster.Sched, Members: members, SliceMilli: g.description.demand.SliceMilli, Room: map[int]sched.NodeRoom{}}
	for _, m := range members {
		choice.Room[m.Node] = sched.RoomLeft(&choice.Nodes[m.Node], nil)
	}
	plan, stages := g.NewPlan(), pin.Plan(choice).Stages
	plan.Groups = stages[len(stages)-1]
	action := g.Admit(plan, g.description.gang.Queue)
	raw, err := action.Register.JSON()
	require.NoError(f.t, err)
	entry, group := f.mirror.Entry(f.register(raw)), record.Group{Name: "w"}
	for number, m := range members {
		node := f.cluster.Nodes[m.Node]
		alloc := &nomad.Alloc{
			ID: f.uuid(), Job: g.key, Group: group.Name, NodeID: strings.Clone(node.ID), Number: number, CreateIndex: f.index,
			Status: api.AllocClientStatusRunning, Holdings: &nomad.Holdings{Resources: m.Resources, Ports: make([]api.PortMapping, 2)},
			Tasks: map[string]nomad.Task{"train": {SetUp: true, Started: g.Now}, names.GateTask: {SetUp: true, Ended: true, Exited: true}},
		}
		for _, b := range m.GPUs {
			alloc.Holdings.GPUs = append(alloc.Holdings.GPUs, nomad.TaskShare{Task: "train", UUID: strings.Clone(node.GPUs[b.GPU].UUID), Milli: b.Milli})
		}
		entry.Allocs, group.Members = append(entry.Allocs, alloc), append(group.Members, record.Member{Alloc: gate.ShortID(alloc.ID)})
	}
	g.Record = action.Save
	g.Record.Phase, g.Record.Attempt, g.Record.Current.Groups = record.Running, 1, []record.Group{group}
	g.Record.Current.Started = g.Now.Add(-time.Duration(f.random.IntN(1000)) * time.Second)
}
