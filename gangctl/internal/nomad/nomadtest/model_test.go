package nomadtest_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/gangctl/internal/nomad/nomadtest"
)

// cluster is one node with two GPUs, in the model or for real.
type cluster struct {
	api                                  *api.Client
	collect, drain, endDrain, disconnect func()
}

// followsTheScript is the script that both must follow.
func followsTheScript(t *testing.T, c cluster) {
	for _, step := range []struct {
		name string
		run  func(*testing.T, cluster)
	}{
		{"admission", admitsGangs}, {"task events", reportsTaskEvents}, {"updates", updatesAndScales}, {"evaluation", evaluatesAgain},
		{"purge", purgesSilently}, {"collection", collectsEndedWork}, {"collection in a stop", collectsWhatIsStopping},
		{"drain", drainsANode}, {"disconnection", marksUnreachableAllocations},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, c) }) {
			return
		}
	}
}

func TestTheModel(t *testing.T) {
	t.Parallel()
	n := nomadtest.New(1, 1, 2)
	n.Program = func(m nomadtest.Member) nomadtest.Program {
		seconds, _ := strconv.Atoi(m.Env[envSeconds]) // The script has set it.
		program := nomadtest.Program{Length: time.Duration(seconds) * time.Second, StopCode: 130}
		if m.Job == stubbornJob {
			program.Lingers = time.Hour
		}
		return program
	}
	n.Preparation = func(nomadtest.Member) time.Duration { return time.Hour }
	go n.Run(t.Context())
	followsTheScript(t, cluster{
		api: nomadtest.Client(n), collect: n.Collect,
		drain: func() { n.Drain(0, time.Hour) }, endDrain: func() { n.EndDrain(0) }, disconnect: func() { n.Disconnect(0) },
	})
}

func TestARealAgent(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 2), NoController: true})
	drain := func(spec *api.DrainSpec) func() {
		return func() {
			_, err := c.API.Nodes().UpdateDrain(c.Node(1).ID, spec, spec == nil, nil)
			require.NoError(t, err)
		}
	}
	followsTheScript(t, cluster{
		api: c.API, collect: func() { require.NoError(t, c.API.System().GarbageCollect()) },
		drain: drain(&api.DrainSpec{Deadline: time.Hour}), endDrain: drain(nil), disconnect: func() { c.Node(1).Kill() },
	})
}
