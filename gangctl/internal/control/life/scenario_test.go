package life

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// scenario is a gang, by default of two members, with a Nomad that does as it is told and nothing else.
type scenario struct {
	*testing.T
	*Gang
	index  uint64
	opened int
	// controller is the accessor with which the controller registers jobs.
	controller string
	// signals has each that was sent, as "NAME NUMBER" with the number of its member.
	signals []string
}

func admitted(t *testing.T, meta map[string]string) *scenario { return admittedOf(t, 2, meta) }

func admittedOf(t *testing.T, count int, meta map[string]string) *scenario {
	return admittedAs(t, count, func(job *api.Job) { job.Meta = meta })
}

func admittedAs(t *testing.T, count int, change func(*api.Job)) *scenario {
	job := jobtest.Held("j", jobtest.Group("g", count, jobtest.Task("t", 500)))
	change(job)
	s := newScenario(t)
	s.register(jobtest.Read(t, job).Raw)
	s.admit()
	return s
}

// newScenario returns one without a job.
func newScenario(t *testing.T) *scenario {
	return &scenario{T: t, Gang: &Gang{
		Now: time.Unix(1000, 0), Settled: true, Nodes: map[string]*nomad.Node{"n": {GPUs: []nomad.GPU{{UUID: "GPU-a"}}}},
		Timing: Timing{
			StartTimeout: time.Minute, DownloadTimeout: time.Hour, KeepRoom: time.Minute, MaxGrace: 10 * time.Minute,
			RestartDelay: time.Second, MaxRestartDelay: time.Minute,
		},
	}}
}

func (s *scenario) register(raw []byte) { s.store(s.read(raw)) }

func (s *scenario) read(raw []byte) *jobspec.Job {
	job, err := jobspec.Read(raw)
	require.NoError(s, err)
	return job
}

func (s *scenario) store(job *jobspec.Job) {
	s.index++
	if s.Job != nil {
		job.Version = s.Job.Version + 1
	}
	job.Index, s.Job = s.index, job
	if s.IsCurrentAdmission(job) {
		s.Admitted = job
	}
}

func (s *scenario) admit() {
	s.Memory = NewMemory("secret")
	s.do(s.Admit(jobtest.Plan(s.Job.Spec, s.NewPlan().Token), "default"))
}

// do carries out an action, as the controller and Nomad would.
func (s *scenario) do(a *Action) {
	if a.Save != nil {
		s.Record = a.Save
	}
	for _, version := range []*JobVersion{a.Register, a.Create} {
		if version != nil {
			raw, err := version.JSON()
			require.NoError(s, err)
			job := s.read(raw)
			job.Accessor = s.controller
			s.store(job)
		}
	}
	for group := range a.OpenGates {
		s.OpenedGates[group], s.opened = true, s.opened+1
	}
	for _, signal := range a.Signals {
		i := slices.IndexFunc(s.Allocs, func(a *nomad.Alloc) bool { return a.ID == signal.Alloc })
		s.Signalled[signal], s.signals = true, append(s.signals, fmt.Sprint(signal.Name, " ", s.Allocs[i].Number))
	}
	for _, alloc := range a.StopAllocs {
		alloc.Leaving = true
		s.end(alloc, api.AllocClientStatusComplete, nomad.Task{Killed: true, Exited: true})
	}
}

// settle carries out the gang's actions until there is none.
func (s *scenario) settle() {
	for range 20 {
		a := s.Next()
		if a == nil {
			return
		}
		s.do(a)
	}
	s.Fatal("the gang doesn't come to rest")
}

func (s *scenario) place(count int) []*nomad.Alloc { return s.placeIn("g", count) }

func (s *scenario) placeIn(group string, count int) []*nomad.Alloc {
	for number := range count {
		s.addAlloc(group, number)
	}
	s.settle()
	return s.Allocs[len(s.Allocs)-count:]
}

// addAlloc places one member on the node "n", ready at its gate.
func (s *scenario) addAlloc(group string, number int) *nomad.Alloc {
	s.index++
	alloc := &nomad.Alloc{
		ID: fmt.Sprint("alloc-", s.index), Group: group, Number: number, NodeID: "n", CreateIndex: s.index, Status: api.AllocClientStatusPending,
		Tasks:    map[string]nomad.Task{names.GateTask: {SetUp: true}},
		Holdings: &nomad.Holdings{GPUs: []nomad.TaskShare{{Task: "t", UUID: "GPU-a", Milli: 500}}},
	}
	s.Allocs = append(s.Allocs, alloc)
	return alloc
}

func (s *scenario) end(alloc *nomad.Alloc, status string, task nomad.Task) {
	s.index++
	alloc.Status, alloc.Tasks["t"], alloc.EndIndex = status, task, s.index
}

func (s *scenario) finish(allocs ...*nomad.Alloc) {
	for _, alloc := range allocs {
		s.end(alloc, api.AllocClientStatusComplete, nomad.Task{Exited: true})
	}
}

func (s *scenario) set(alloc *nomad.Alloc, name string, task nomad.Task) {
	alloc.Tasks[name] = task
	s.settle()
}

func (s *scenario) wait(d time.Duration) {
	s.Now = s.Now.Add(d)
	s.settle()
}

// upgradeDriver gives the node a driver that knows our signals.
func (s *scenario) upgradeDriver() {
	s.Nodes["n"].Attributes = map[string]string{names.NodeAttrSignals: "true"}
}

func (s *scenario) crash(alloc *nomad.Alloc) {
	s.end(alloc, api.AllocClientStatusFailed, nomad.Task{Failed: true, Exited: true, ExitCode: 9})
	s.settle()
}

// collect takes the job away as Nomad's garbage collection does.
func (s *scenario) collect() {
	s.Removal, s.Job = &nomad.Removal{Job: s.Job, Collected: true}, nil
}
