package fit_test

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

func TestTheSchedulersNodesHaveDomainsLinksAndUnusableGPUs(t *testing.T) {
	node := readyNode("n", "T4", "T4")
	node.Meta["rack"] = "r1"
	// The links name GPUs by their index on the node, which may have gaps.
	node.GPUs[1].Index, node.GPUs[1].Trouble = 5, "too hot"
	node.GPUs[0].SetAttributes(map[string]*api.Attribute{names.AttrLinks: {StringVal: new("3:10,5:40")}})
	c := fit.NewCluster([]*nomad.Node{readyNode("first"), node}, []string{"${meta.zone}", "${meta.rack}"})

	described := c.Sched[c.Index["n"]]
	require.Equal(t, []string{"", "r1"}, described.Domains)
	require.Equal(t, []sched.GPU{{UUID: "n0", Model: "T4", Links: []int{0, 40}}, {UUID: "n1", Model: "T4", Unusable: true}}, described.GPUs)
}

// variedJob returns a job that uses every cache of a Cluster. Jobs with different numbers differ in all of them.
func variedJob(number int) *api.Job {
	task := deviceTask("nvidia/gpu", 2, api.NewConstraint("${device.model}", "regexp", fmt.Sprint("T4|A100|", number)))
	task.Resources.Devices[0].Affinities = []*api.Affinity{api.NewAffinity("${device.model}", "=", "A100", int8(1+number))}
	group := jobtest.Group("g", 2, task, jobtest.Task("fraction", uint64(100+number))).Constrain(api.NewConstraint("", "distinct_hosts", "true"))
	group.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "a", Value: 80}, {Label: "b", Value: 81}, {Label: "c", Value: 82 + number}}}}
	job := jobtest.Held("j", group).SetMeta("gang_distinct_gpus", "true").AddSpread(api.NewSpread(fmt.Sprintf("${meta.key%d}", number), 50, nil))
	return job.Constrain(api.NewConstraint("${node.unique.id}", "regexp", fmt.Sprint("mixed|alike|", number)))
}

func variedCluster() *fit.Cluster {
	return clusterOf(readyNode("mixed", "T4", "T4", "A100", "A100"), readyNode("alike", "T4", "T4"), readyNode("other", "H100"))
}

// useEveryMethod returns a job's Demand, and as JSON all that a Cluster's methods make of it.
func useEveryMethod(t *testing.T, c *fit.Cluster, spec *jobspec.Spec, earlier *fit.Demand) (*fit.Demand, string) {
	demand := c.Demand(spec, earlier)
	group := demand.Groups[0]
	siblings := []sched.Member{{Node: 0, GPUs: []sched.BookedShare{{GPU: 1, Milli: 250}}}}
	return demand, toJSON(t, []any{
		demand, c.Models(), c.AmongSiblings(group, siblings, siblings, true), c.WithoutGPUsOf(group, siblings),
		c.WithoutNodes(group.Nodes, map[string]string{"alike": "refused"}),
		append(group.Limits, c.LimitPerNode("a plan", 1)), append(group.Claims, fit.PortClaim(1)),
	})
}

func toJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	assert.NoError(t, err)
	return string(text)
}

// This test finds most under the race detector.
func TestConcurrentCallersGetWhatOneCallerAloneWould(t *testing.T) {
	const jobs, callers = 30, 8
	specs, earlier, want := make([]*jobspec.Spec, jobs), make([]*fit.Demand, jobs), make([]string, jobs)
	for i := range jobs {
		specs[i] = specOf(t, variedJob(i))
		earlier[i], want[i] = useEveryMethod(t, variedCluster(), specs[i], nil)
	}

	shared := variedCluster()
	var filters [callers][jobs]*sched.NodeFilter
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for i := range jobs {
				demand, got := useEveryMethod(t, shared, specs[i], []*fit.Demand{nil, earlier[i]}[caller%2])
				assert.Equal(t, want[i], got)
				filters[caller][i] = demand.Groups[0].Nodes
			}
		})
	}
	running.Wait()
	for caller := range callers {
		for i := range jobs {
			require.Same(t, filters[0][i], filters[caller][i], "the scheduler recognises equal filters by their address")
		}
	}
}

func TestLaterCallsChangeNothingThatWasReturnedOrPassedIn(t *testing.T) {
	c, spec := variedCluster(), specOf(t, variedJob(0))
	inputs := toJSON(t, []any{spec, c.Nodes, c.Sched})
	demand := c.Demand(spec, nil)
	returned := toJSON(t, demand)

	_, before := useEveryMethod(t, c, spec, demand)
	useEveryMethod(t, clusterOf(readyNode("alike", "A100", "A100")), spec, demand)
	useEveryMethod(t, c, specOf(t, variedJob(1)), nil)
	// So many different jobs overflow the cache, which then starts afresh.
	for i := range 2500 {
		firstGroup(t, c, jobOf(jobtest.Task("t")).Constrain(api.NewConstraint("${meta.number}", "=", fmt.Sprint(i))))
	}
	again, after := useEveryMethod(t, c, spec, demand)

	require.NotSame(t, demand.Groups[0].Nodes, again.Groups[0].Nodes, "the cache is bounded")
	require.Equal(t, before, after)
	require.Equal(t, returned, toJSON(t, demand))
	require.Equal(t, inputs, toJSON(t, []any{spec, c.Nodes, c.Sched}))
}
