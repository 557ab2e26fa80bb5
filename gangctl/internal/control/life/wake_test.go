package life

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// answers returns what the controller reads of a gang, by the name of the method. keptUntil is from
// PreviousRoom, and is apart since it moves on with the time while the gang stops.
func answers(g *Gang) (all map[string]any, keptUntil time.Time) {
	all = map[string]any{"MissesJobOrMember": g.MissesJobOrMember(), "MemberToDrain": g.MemberToDrain(), "Phase": g.Phase()}
	if next := g.Next(); next != nil {
		all["Next"] = []any{next.OpenGates, next.Signals, next.StopAllocs, next.Register != nil, next.Create != nil}
		if next.Save != nil {
			all["Next.Save"] = []any{next.Save.Phase, next.Save.Current.Cause, next.Save.Restarts}
		}
	}
	if standIn := g.StandIn(true); standIn != nil {
		all["StandIn"], g = true, standIn
	}
	if g.Job == nil {
		return all, keptUntil
	}
	all["PreviousRoom"], keptUntil = g.PreviousRoom()
	all["room is kept"] = !keptUntil.IsZero()
	all["Admissible"], all["HoldsResources"], all["MayPreempt"] = g.Admissible(), g.HoldsResources(), g.MayPreempt()
	all["CanGrow"], all["CanShrink"], all["RanCommands"] = g.CanGrow(), g.CanShrink(), g.RanCommands()
	all["UnreportedAllocs"], all["PreparationStatus"], all["NewPlan"] = g.UnreportedAllocs(), g.PreparationStatus(), g.NewPlan()
	all["HandsOverDisk"], all["DisconnectionStatus"] = slices.ContainsFunc(g.Allocs, g.HandsOverDisk), g.DisconnectionStatus()
	if g.Record != nil {
		all["AwaitsGPUFault"] = g.AwaitsGPUFault()
	}
	if g.Phase() == record.Running {
		all["WarnOfWalltime"], all["DiskWarnings"] = g.WarnOfWalltime(), g.DiskWarnings()
		all["StalledStatus"] = g.StalledStatus()
	}
	return all, keptUntil
}

// randomScenario admits a gang with random features, under timeouts that all differ.
func randomScenario(t *testing.T, random *rand.Rand) *scenario {
	maybe := func() bool { return random.IntN(2) == 0 }
	s := admittedAs(t, max(1, random.IntN(4)), func(job *api.Job) {
		group := job.TaskGroups[0]
		group.SetMeta("gang_min", "1")
		job.SetMeta("gang_checkpoint", "SIGUSR1@97s").SetMeta("gang_warn", "SIGUSR2@1m").SetMeta("gang_max_restarts", fmt.Sprint(random.IntN(4)))
		if maybe() {
			group.Tasks[0].Templates = []*api.Template{{EmbeddedTmpl: new("x"), DestPath: new("local/x")}}
		}
		if maybe() {
			job.Type, group.EphemeralDisk = new(api.JobTypeService), &api.EphemeralDisk{Migrate: new(random.IntN(4) > 0)}
		}
	})
	s.Timing.StartTimeout, s.Timing.KeepRoom = 71*time.Second, 43*time.Second
	s.Timing.RestartDelay, s.Timing.MaxRestartDelay = 29*time.Second, 5*time.Minute
	s.upgradeDriver()
	// Growth and drains need a gang that runs, which random steps alone would seldom leave.
	if maybe() {
		for _, alloc := range s.place(s.Spec().Size()) {
			s.set(alloc, "t", nomad.Task{Started: s.Now})
		}
		if maybe() {
			s.Nodes["n"].DrainStrategy = &api.DrainStrategy{}
		}
	}
	return s
}

// placeWanted makes the allocations that the admitted job lacks, without letting the gang act on them.
func (s *scenario) placeWanted(setUp bool) {
	for _, group := range s.Job.Mark.Groups {
		for number := len(s.PlacedAllocs(group.Name)); number < group.Count; number++ {
			s.addAlloc(group.Name, number).Tasks[names.GateTask] = nomad.Task{SetUp: setUp}
		}
	}
}

// disturbMember changes an allocation as Nomad or its node might.
func (s *scenario) disturbMember(random *rand.Rand, alloc *nomad.Alloc) {
	switch random.IntN(12) {
	case 0, 1:
		s.end(alloc, api.AllocClientStatusFailed, nomad.Task{Started: s.Now, Failed: true, Exited: true, ExitCode: 1})
	case 2:
		s.finish(alloc)
	case 3:
		alloc.Status = api.AllocClientStatusLost
	case 4:
		s.Allocs = slices.DeleteFunc(slices.Clone(s.Allocs), func(a *nomad.Alloc) bool { return a == alloc })
	case 5:
		alloc.Tasks["t"] = nomad.Task{Downloading: true}
	case 6:
		s.Nodes["n"].DrainStrategy = &api.DrainStrategy{}
	default:
		for _, alloc := range s.AttemptAllocs() {
			if alloc.Live() {
				alloc.Tasks["t"] = nomad.Task{Started: s.Now}
			}
		}
	}
}

// decide does something that the scheduler might decide for a job that Nomad has.
func (s *scenario) decide(random *rand.Rand) {
	switch running := s.Phase() == record.Running; {
	case s.Admissible() && random.IntN(4) == 0:
		// The record is saved, and the registration is slow to arrive.
		s.Record = s.Admit(jobtest.Plan(s.Job.Spec, s.NewPlan().Token), "default").Save
		s.addAlloc("g", 0)
	case s.Admissible():
		s.admit()
	case running && s.CanGrow() && random.IntN(2) == 0:
		s.do(s.Grow(jobtest.Plan(s.Job.Spec, s.NewPlan().Token)))
	case running && random.IntN(2) == 0:
		s.do(s.Shrink([]int{1}, "it was shrunk"))
	case running:
		s.do(s.Stop(record.Preempted, "it was preempted"))
	}
}

// step lets one random thing happen.
func (s *scenario) step(random *rand.Rand) {
	switch choice := random.IntN(100); {
	case choice < 45:
		if next := s.Next(); next != nil {
			s.do(next)
		}
	case choice < 55:
		s.Now = s.Now.Add(time.Duration(random.IntN(40)) * time.Second)
	case choice < 57:
		s.ResendAt = s.Now.Add(5 * time.Second)
	case choice < 59:
		s.Nodes["n"].GPUs[0].Faulty = !s.Nodes["n"].GPUs[0].Faulty
	case choice < 70 && len(s.AttemptAllocs()) > 0:
		s.disturbMember(random, s.AttemptAllocs()[random.IntN(len(s.AttemptAllocs()))])
	case s.Job == nil:
	case choice == 70:
		s.collect()
		if random.IntN(2) == 0 {
			s.Removal = nil
		}
	case choice < 80:
		s.decide(random)
	case s.IsCurrentAdmission(s.Job):
		s.placeWanted(random.IntN(8) > 0)
	}
	switch {
	case !s.MissesJobOrMember():
		s.MissingSince = time.Time{}
	case s.MissingSince.IsZero():
		s.MissingSince = s.Now
	}
}

// inRandomStates calls check after each step of some seeded scenarios.
func inRandomStates(t *testing.T, scenarios uint64, check func(t *testing.T, g *Gang)) {
	for seed := range scenarios {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := randomScenario(t, random)
			for step := 0; step < 80 && s.Record != nil && s.Phase() != record.Done; step++ {
				// Nomad mostly takes some steps to place a gang, and sometimes reports that it found no room.
				placing := s.Phase() == record.Starting && len(s.AttemptAllocs()) == 0 || len(s.Record.Current.Growing) > 0
				s.Settled = !placing || random.IntN(8) == 0
				s.step(random)
				check(t, s.Gang)
			}
		})
	}
}

func TestNoAnswerChangesBeforeWake(t *testing.T) {
	inRandomStates(t, 200, func(t *testing.T, g *Gang) {
		later := *g
		// Each turn leaves the gang alone until it is due, so a later deadline can't hide behind the first.
		for range 4 {
			want, keptUntil := answers(&later)
			wake := later.Wake()
			if wake.IsZero() {
				wake = later.Now.Add(1000 * time.Hour)
			}
			require.True(t, wake.After(later.Now))
			later.Now = wake.Add(-time.Nanosecond)
			got, _ := answers(&later)
			require.Equal(t, want, got)
			require.True(t, keptUntil.IsZero() || keptUntil.After(later.Now), "the room would be given away")
			later.Now = wake
		}
	})
}

func TestAnsweringChangesNoFactAndReadsNoOtherNode(t *testing.T) {
	inRandomStates(t, 30, func(t *testing.T, g *Gang) {
		facts := func() string {
			text, err := json.Marshal([]any{g.Job, g.Admitted, g.Record, g.Allocs, g.Nodes, g.OpenedGates, g.StopSent, len(g.Signalled)})
			require.NoError(t, err)
			return string(text)
		}
		before := facts()
		want, _ := answers(g)
		if next := g.Next(); next != nil && next.Register != nil {
			_, err := next.Register.JSON()
			require.NoError(t, err)
		}
		if g.Job != nil {
			g.Spec().Differences()
		}
		require.Equal(t, before, facts())

		among := *g
		among.Nodes = map[string]*nomad.Node{"n": g.Nodes["n"], "other": {GPUs: []nomad.GPU{{UUID: "GPU-a", Faulty: true}}}}
		got, _ := answers(&among)
		require.Equal(t, want, got)
		require.Equal(t, g.Next(), among.Next(), "the same facts give an equal action")
	})
}

func TestAGangThatOnlyWaitsOrRunsIsNeverDue(t *testing.T) {
	s := admitted(t, nil)
	for _, alloc := range s.place(2) {
		s.set(alloc, "t", nomad.Task{Started: s.Now})
	}
	require.Zero(t, s.Wake())
	require.Zero(t, (&Gang{Now: s.Now, Timing: s.Timing, Job: jobtest.Read(t, s.Job.Spec.Source)}).Wake())
}

func TestAStoppingGangIsDueWellBeforeItsRoomWouldBeGivenAway(t *testing.T) {
	s := admitted(t, nil)
	s.place(2)
	s.do(s.Stop(record.Displaced, "it was drained"))
	require.Equal(t, s.Now.Add(s.Timing.KeepRoom/2), s.Wake())
}

func TestAMemberWhoseDiskIsBeingCopiedIsDueAtTheDownloadTimeout(t *testing.T) {
	s := admitted(t, nil)
	s.Record.Current.HandOverUntil = s.Now
	s.addAlloc("g", 0)
	s.Now = s.Now.Add(s.Timing.StartTimeout)
	require.Equal(t, s.Record.Current.Admitted.Add(s.Timing.DownloadTimeout), s.Wake())
}

func TestAReplicaThatTakesOverRoomIsDueWhenThatIsGivenUp(t *testing.T) {
	s := admitted(t, nil)
	held := jobtest.Read(t, s.Job.Spec.Source)
	held.Submitted = s.Now
	g := &Gang{Now: s.Now, Timing: s.Timing, Job: held, Predecessors: s.place(2)}
	require.Equal(t, s.Now.Add(s.Timing.KeepRoom), g.Wake())
}

func TestAServiceIsDueWhenAReplicaMissesItsProgressDeadline(t *testing.T) {
	job := jobtest.Held("j", jobtest.Group("g", 1, jobtest.Task("t", 500))).SetMeta("gang_mode", "independent")
	job.Type, job.Update = new(api.JobTypeService), &api.UpdateStrategy{AutoRevert: new(true), ProgressDeadline: new(time.Hour)}
	parent := &Gang{Now: time.Unix(1000, 0), Job: jobtest.Read(t, job)}
	parent.Record = parent.Split().Save
	revised, _, _ := parent.NextForDerived(nil)
	parent.Record = revised.Save
	parent.Record.DerivedJobs.HealthyVersion, parent.Record.DerivedJobs.HealthyTags = 7, []string{"older"}

	id := parent.DerivedGroups()[0].DerivedID
	raw, err := parent.Job.Spec.Derive(id, 0)
	require.NoError(t, err)
	replica, err := jobspec.Read(raw)
	require.NoError(t, err)
	replica.Submitted = parent.Now
	derived := []DerivedJob{{DerivedID: id, Gang: &Gang{Job: replica}}}

	_, _, wake := parent.NextForDerived(derived)
	require.Equal(t, parent.Now.Add(time.Hour), wake)
	parent.Now = wake.Add(-time.Nanosecond)
	action, _, _ := parent.NextForDerived(derived)
	require.Nil(t, action)
	parent.Now = wake
	action, _, _ = parent.NextForDerived(derived)
	require.Equal(t, &Action{Revert: new(uint64(7))}, action)
}

func TestAClonedMemoryStaysAsItWas(t *testing.T) {
	m := NewMemory("secret")
	m.Stages = []jobspec.Plan{{Token: "first"}}
	clone := m.Clone()
	m.Stages[0].Token = "changed"
	m.OpenedGates["g"], m.SeenOnClient["a"], m.StopSent["a"], m.Signalled[Signal{}] = true, true, time.Unix(1, 0), true
	want := NewMemory("secret")
	want.Stages = []jobspec.Plan{{Token: "first"}}
	require.Equal(t, want, clone)
}
