package loop

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/control/journal/journaltest"
	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// fleet is a controller with a made-up cluster: 8-GPU nodes in racks of 20, and the mix of gangs of the
// scheduler's own benchmarks. Its loop doesn't run, and it has no Nomad to write to.
type fleet struct {
	*Controller
	t      testing.TB
	nomad  *cannedNomad
	random *rand.Rand
}

func newFleet(t testing.TB, nodes int) *fleet {
	cfg := config.Default()
	cfg.Levels = append([]config.Level{{Name: "rack", Attribute: "${meta.rack}"}}, cfg.Levels...)
	cfg.Sched.Levels = []string{"rack", sched.HostLevel}
	for i := range *benchQueues {
		cfg.Sched.Queues = append(cfg.Sched.Queues, sched.Queue{Name: fmt.Sprint("q", i), Weight: float64(1 + i%3), Quota: float64(5 * nodes / *benchQueues)})
	}
	canned := &cannedNomad{}
	c, err := New(cfg, nomad.New(nomadtest.Client(canned)), hclog.NewNullLogger(), nil)
	require.NoError(t, err)
	require.NoError(t, c.load(t.Context()))
	c.workers.ctx = t.Context()
	if *benchJournal {
		c.KeepJournal(journal.New(journal.Options{History: &journaltest.Database{}, Webhook: &journaltest.Webhook{}, Log: c.log}))
	}
	f := &fleet{Controller: c, t: t, nomad: canned, random: rand.New(rand.NewPCG(1, 2))}
	for i := range nodes {
		f.sendNode(i)
	}
	return f
}

// think is a cycle that carries no decision out.
func (f *fleet) think() *state.State {
	f.deliver()
	f.advance(time.Now())
	published := f.decide()
	f.publish(published)
	return published
}

func (f *fleet) uuid() string {
	return fmt.Sprintf("%08x-0000-4000-8000-%012x", f.random.Uint32(), f.random.Uint64()>>16)
}

const gpusPerFleetNode, fleetSliceMilli = 8, 50

func gpuUUID(node, gpu int) string { return fmt.Sprintf("GPU-%08x-0000-4000-8000-%012x", node, gpu) }

// sendNode sends a new version of a node, which has as many attributes as a real one.
func (f *fleet) sendNode(i int) {
	f.nomad.index++
	n := api.Node{
		ID: fmt.Sprintf("%08x-0000-4000-8000-000000000000", i), Name: fmt.Sprintf("node-%05d", i), Datacenter: "dc1", NodePool: api.NodePoolDefault,
		Status: api.NodeStatusReady, SchedulingEligibility: api.NodeSchedulingEligible, ModifyIndex: f.nomad.index,
		Drivers:    map[string]*api.DriverInfo{names.Driver: {Detected: true, Healthy: true}},
		Attributes: map[string]string{}, Meta: map[string]string{"rack": fmt.Sprint("r", i/20)},
		NodeResources: &api.NodeResources{
			Cpu: api.NodeCpuResources{CpuShares: 96000, TotalCpuCores: 96}, Memory: api.NodeMemoryResources{MemoryMB: 768000},
			Disk: api.NodeDiskResources{DiskMB: 1e6}, Networks: []*api.NetworkResource{{Mode: "host"}},
		},
	}
	for a := range 70 {
		n.Attributes[fmt.Sprint("some.node.attribute.", a)] = fmt.Sprint("value ", a)
	}
	for index := range gpusPerFleetNode {
		gpu := &api.NodeDeviceResource{Vendor: names.Vendor, Type: names.DeviceType(fleetSliceMilli), Name: gpuUUID(i, index)}
		gpu.Attributes = map[string]*api.Attribute{
			names.AttrModel: {StringVal: &[]string{"A100", "H100"}[i/20%2]}, names.AttrUUID: {StringVal: &gpu.Name},
			names.AttrIndex: {IntVal: new(int64(index))}, names.AttrMemory: {IntVal: new(int64(81920))},
		}
		for a := range 14 {
			gpu.Attributes[fmt.Sprint("attribute_", a)] = &api.Attribute{IntVal: new(int64(a))}
		}
		n.NodeResources.Devices = append(n.NodeResources.Devices, gpu)
	}
	f.send("Node", "NodeRegistration", n)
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
	id := fmt.Sprint("job-", f.nomad.index)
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
	job.CreateIndex, job.SubmitTime = new(f.nomad.index+1), new(time.Now().UnixNano())
	return f.register(job)
}

// register sends a job's new version, and then its finished evaluation.
func (f *fleet) register(job *api.Job) jobspec.Key {
	f.nomad.index++
	index := f.nomad.index
	job.JobModifyIndex, job.ModifyIndex = &index, &index
	f.send("Job", "JobRegistered", job)
	f.nomad.index++
	f.send("Evaluation", "EvaluationUpdated", api.Evaluation{
		ID: f.uuid(), Namespace: *job.Namespace, JobID: *job.ID, TriggeredBy: "job-register", Status: "complete", CreateIndex: index,
	})
	return jobspec.Key{Namespace: *job.Namespace, ID: *job.ID}
}

// collect takes a job out of Nomad.
func (f *fleet) collect(key jobspec.Key) {
	f.jobs.mirror.ApplyRead(nomad.JobRead{Key: key, Before: f.jobs.mirror.Entry(key).Job})
}

func (f *fleet) arrive(jobs int) {
	for range jobs {
		f.submit(f.newJob())
	}
}

// fill runs the gangs that the scheduler admits, but for one in 50, which leaves room to decide on.
func (f *fleet) fill() {
	f.arrive(2 * len(f.think().Nodes))
	published := f.think()
	for _, admission := range published.Decision.Admissions {
		if f.random.IntN(50) > 0 {
			f.start(f.decider.job(admission.Gang).Key, admission.Members)
		}
	}
	for key, j := range f.jobs.Jobs {
		if j.Record == nil {
			f.collect(key)
		}
	}
}

// start leaves a gang as admitting it, placing it and opening its gate would.
func (f *fleet) start(key jobspec.Key, members []sched.Member) {
	j := f.jobs.edit(key)
	choice := newChoice(j.Description, members, nil)
	plan, stages := j.NewPlan(), pin.Plan(choice).Stages
	plan.Groups = stages[len(stages)-1]
	action := j.Admit(plan, j.Description.Gang.Queue)
	raw, err := action.Register.JSON()
	require.NoError(f.t, err)
	var admitted api.Job
	require.NoError(f.t, json.Unmarshal(raw, &admitted))
	f.register(&admitted)

	group := record.Group{Name: "w"}
	for number, m := range members {
		alloc := f.newAlloc(key, number, m)
		f.send("Allocation", "AllocationUpdated", alloc)
		group.Members = append(group.Members, record.Member{Alloc: gate.ShortID(alloc.ID)})
	}
	j.Record = action.Save
	j.Record.Phase, j.Record.Attempt, j.Record.Current.Groups = record.Running, 1, []record.Group{group}
	j.Record.Current.Started = j.Now.Add(-time.Duration(f.random.IntN(1000)) * time.Second)
}

func (f *fleet) newAlloc(key jobspec.Key, number int, m sched.Member) *api.Allocation {
	node := f.jobs.Cluster.Nodes[m.Node]
	task := &api.AllocatedTaskResources{Cpu: api.AllocatedCpuResources{CpuShares: m.Resources.CPU}, Memory: api.AllocatedMemoryResources{MemoryMB: m.Resources.Memory}}
	for _, share := range m.GPUs {
		task.Devices = append(task.Devices, &api.AllocatedDeviceResource{
			Vendor: names.Vendor, Type: names.DeviceType(fleetSliceMilli), Name: node.GPUs[share.GPU].UUID, DeviceIDs: make([]string, share.Milli/fleetSliceMilli),
		})
	}
	return &api.Allocation{
		ID: f.uuid(), Name: fmt.Sprintf("%s.w[%d]", key.ID, number), Namespace: key.Namespace, JobID: key.ID, TaskGroup: "w", NodeID: node.ID,
		CreateIndex: f.nomad.index, ModifyIndex: f.nomad.index, DesiredStatus: api.AllocDesiredStatusRun, ClientStatus: api.AllocClientStatusRunning,
		TaskStates: taskStates(time.Now()),
		AllocatedResources: &api.AllocatedResources{
			Tasks:  map[string]*api.AllocatedTaskResources{"train": task},
			Shared: api.AllocatedSharedResources{DiskMB: m.Resources.Disk, Ports: make([]api.PortMapping, 2)},
		},
	}
}

// finish ends the members of a running gang, and leaves its record as the next action would.
func (f *fleet) finish(key jobspec.Key) {
	j := f.jobs.edit(key)
	f.nomad.index++
	for _, a := range j.Allocs {
		f.send("Allocation", "AllocationUpdated", api.Allocation{
			ID: a.ID, Name: fmt.Sprintf("%s.w[%d]", key.ID, a.Number), Namespace: key.Namespace, JobID: key.ID, TaskGroup: "w", NodeID: a.NodeID,
			CreateIndex: a.CreateIndex, ModifyIndex: f.nomad.index, DesiredStatus: api.AllocDesiredStatusRun, ClientStatus: api.AllocClientStatusComplete,
		})
	}
	token := j.Record.Current.Token
	j.Record = j.End(record.Succeeded, "").Save
	j.Record.Current.Token = token
}
