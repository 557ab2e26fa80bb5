package prover

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/userproof"
	"caravan/internal/userproof/userprooftest"
)

const allocID = "0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a"

// world is one running member of alice's, and stands in for Nomad. e2e/unixusers has the real one.
type world struct {
	state *state.State
	job   *state.Job
	alloc *nomad.Alloc
	// version is the allocation's job, and failures counts the signals that are still to fail.
	version  []byte
	failures int

	mu      sync.Mutex
	signals []string
}

func newWorld(t *testing.T, hook string) *world {
	key, _ := userprooftest.NewKey(t)
	task := jobtest.Task("task")
	if hook != "" {
		task.Lifecycle = &api.TaskLifecycle{Hook: hook}
	}
	spec := jobtest.Read(t, jobtest.Held("job", jobtest.Group("g", 1, task, jobtest.Task("other")))).Spec
	plan := jobtest.Plan(spec, "token")
	plan.RunAs = jobspec.RunAs{User: "alice", Key: key, Fingerprint: spec.Fingerprint}
	raw, err := spec.Admit(plan)
	require.NoError(t, err)
	admitted, err := jobspec.Read(raw)
	require.NoError(t, err)

	w := &world{job: state.NewJob(admitted.Key), version: raw}
	w.alloc = &nomad.Alloc{ID: allocID, Group: "g", NodeID: "n", CreateIndex: 2, Tasks: map[string]nomad.Task{"task": {Started: time.Now()}}}
	w.job.Job, w.job.Admitted, w.job.Allocs = admitted, admitted, []*nomad.Alloc{w.alloc}
	w.job.Managed = true
	w.job.Record = &record.Record{Current: record.Attempt{
		Groups: []record.Group{{Members: []record.Member{{Alloc: gate.ShortID(allocID)}}}},
	}}
	node := &nomad.Node{}
	node.Attributes = map[string]string{names.NodeAttrUserProofKeys: key.Public().String()}
	w.state = &state.State{
		Now: time.Now(), Config: &config.Config{UnixUsers: config.UnixUsers{Enabled: true, Key: key}},
		Nodes: map[string]*nomad.Node{"n": node},
		Jobs:  map[jobspec.Key]*state.Job{admitted.Key: w.job},
	}
	return w
}

func (w *world) AllocVersion(context.Context, *nomad.Alloc) (nomad.AllocVersion, error) {
	return nomad.AllocVersion{Job: w.version, TaskStates: map[string]api.TaskState{"task": {StartedAt: w.alloc.Tasks["task"].Started}}}, nil
}

func (w *world) Signal(_ context.Context, _, _, _, signal string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.signals = append(w.signals, signal)
	if len(w.signals) <= w.failures {
		return errors.New("the plugin is restarting")
	}
	return nil
}

func (w *world) proof() string {
	return w.state.Config.UnixUsers.Key.Prove(userproof.Claim{Alloc: allocID, Task: "task", User: "alice", Started: w.alloc.Tasks["task"].Started})
}

func (w *world) showProof() {
	w.alloc.Tasks["task"] = nomad.Task{Started: w.alloc.Tasks["task"].Started, Signals: []string{w.proof()}}
}

func TestWhoGetsAProof(t *testing.T) {
	noMember := func(w *world) { w.job.Record.Current.Groups = nil }
	for name, c := range map[string]struct {
		change func(*world)
		proofs int
	}{
		"a member":                          {func(*world) {}, 1},
		"one whose signals fail at first":   {func(w *world) { w.failures = 3 }, 4},
		"one whose last leader tried":       {(*world).showProof, 1},
		"one that had it long ago":          {func(w *world) { w.showProof(); w.state.Now = w.state.Now.Add(time.Hour) }, 0},
		"one that has long been without it": {func(w *world) { w.state.Now = w.state.Now.Add(time.Hour) }, 1},
		"no member":                         {noMember, 0},
		"a copy, which has no record":       {func(w *world) { w.job.Record = nil }, 0},
		"one with a changed job":            {func(w *world) { w.version = bytes.Replace(w.version, []byte(`"true"`), []byte(`"false"`), 1) }, 0},
		"one on a node that wants none":     {func(w *world) { w.state.Nodes["n"].Attributes = nil }, 0},
		"any, with the feature off":         {func(w *world) { w.state.Config.UnixUsers.Enabled = false }, 0},
	} {
		t.Run(name, func(t *testing.T) { expectProofs(t, "", c.change, c.proofs) })
	}
}

func TestOnlyThePoststopTaskOfAFormerMemberGetsAProof(t *testing.T) {
	stopped := func(w *world) { w.job.Record, w.alloc.Leaving = nil, true }
	expectProofs(t, api.TaskLifecycleHookPoststop, stopped, 1)
	expectProofs(t, "", stopped, 0)
}

// expectProofs counts the signals that a task with a lifecycle hook is sent in 20 simulated seconds.
func expectProofs(t *testing.T, hook string, change func(*world), count int) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, hook)
		change(w)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		// Each call gives a new state, as a busy loop would.
		Run(ctx, func(context.Context) (*state.State, error) { return new(*w.state), nil }, w, hclog.NewNullLogger())
		require.Len(t, w.signals, count)
		for _, signal := range w.signals {
			assert.Equal(t, w.proof(), signal)
		}
	})
}
