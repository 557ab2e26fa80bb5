package driver_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/internal/names"
)

// longestAllocDir is the longest path of a client's alloc_dir, in bytes, under which Nomad can give a gate its Task API.
const longestAllocDir = 43

func gateVariable(job string) string { return "nomad/jobs/" + job + "/main/" + names.GateTask }

// readsVariable has a gate without a template, on a node.
func readsVariable(id, node string) job {
	member := admission.Task{Token: "this attempt"}
	ofGate := admission.Task{Token: member.Token, RosterVariable: gateVariable(id)}
	return job{script: "echo rank $GANG_RANK", admission: &member, group: fmt.Sprintf(`
	constraint {
	  attribute = "${node.unique.name}"
	  value     = %q
	}
	task %q {
	  driver = "caravan"
	  lifecycle { hook = "prestart" }
	  identity { env = true }
	  config { gate = true }
	  %s
	}`, node, names.GateTask, admitted(ofGate))}
}

func (a alloc) storeRoster(token string) {
	variable := &api.Variable{Path: gateVariable(a.job), Items: api.VariableItems{gate.RosterItem: a.roster(token)}}
	_, _, err := a.c.API.Variables().Create(variable, nil)
	require.NoError(a.t, err)
}

// TestGateReadsItsVariable has one node on each side of the limit on a socket's path.
func TestGateReadsItsVariable(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{NoController: true, ACL: true, Nodes: harness.Nodes(2, 0)})
	for i, length := range []int{longestAllocDir, longestAllocDir + 1} {
		node := c.Node(i + 1)
		if len(node.Dir) > longestAllocDir-2 {
			t.Skipf("the path %s is too long for a Task API below it", node.Dir)
		}
		dir := filepath.Join(node.Dir, "alloc"+strings.Repeat("-", longestAllocDir))[:length]
		require.NoError(t, node.Configure(harness.NodeSpec{AgentConfig: fmt.Sprintf("client { alloc_dir = %q }", dir)}))
		c.Restart(node)
		info, _, err := c.API.Nodes().Info(node.ID, nil)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint(length == longestAllocDir), info.Attributes[names.NodeAttrTaskAPI], dir)
	}

	refused := submit(t, c, "long", readsVariable(t.Name()+"long", c.Node(2).Name))
	c.WaitAllocs(refused.job, 1, api.AllocClientStatusFailed)
	assert.Contains(t, refused.events(names.GateTask), "find Nomad's Task API")

	node := c.Node(1)
	a := submit(t, c, "short", readsVariable(t.Name()+"short", node.Name))
	a.waitEvent(names.GateTask, "Started")
	a.storeRoster("an earlier attempt")
	c.KillPlugin(node, names.DriverPlugin)
	c.Restart(node)
	assert.Equal(t, []string{"running", "pending"}, []string{a.state(names.GateTask).State, a.state("main").State})
	a.storeRoster("this attempt")
	c.WaitAllocs(a.job, 1, api.AllocClientStatusComplete)
	assert.Equal(t, "rank 0\n", c.Nomad("alloc", "logs", a.id, "main"))
}
