package query

import (
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// pair is two groups with one member each, on one isolating node of 8 GPUs, for a test to change.
type pair struct {
	job           *api.Job
	a, b          *api.Task
	node          map[string]string
	apart, faulty bool
	growthGroup   string
}

func (p *pair) shared() *pair { p.job.SetMeta("gang_ipc", "shared"); return p }

func (p *pair) under(driver string) *pair { p.a.Driver, p.b.Driver = driver, driver; return p }

func TestMembersOfOneNodeAreToldWhatKeepsThemApart(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*pair)
		want   string
	}{
		"isolated":       {func(*pair) {}, `each is isolated: .*\(submit -n 1 -gpus 4\), or set gang_ipc = "shared"`},
		"fractions":      {func(p *pair) { *p.a.Resources.Devices[0].Count, *p.b.Resources.Devices[0].Count = 300, 300 }, `submit -n 1 -gpus 2\)`},
		"in part":        {func(p *pair) { p.node[names.NodeAttrIsolation] = "partial" }, "each is isolated"},
		"containers":     {func(p *pair) { p.shared().under("podman").node[names.NodeAttrIsolation] = "none" }, `each is a container: .*-gpus 4\)$`},
		"exec":           {func(p *pair) { p.under("exec") }, "the exec driver"},
		"mixed drivers":  {func(p *pair) { p.shared().b.Driver = "raw_exec" }, "another driver"},
		"a bridge":       {func(p *pair) { p.shared().job.TaskGroups[1].Networks = []*api.NetworkResource{{Mode: "bridge"}} }, "a network of its own"},
		"two users":      {func(p *pair) { p.shared().a.User = "other" }, "one user"},
		"in order":       {func(p *pair) { p.shared().job.SetMeta("gang_startup", "in_order") }, "start together"},
		"added":          {func(p *pair) { p.shared().growthGroup = "b--2" }, "growth adds"},
		"half under MPS": {func(p *pair) { p.shared().node[names.NodeAttrMPS], *p.a.Resources.Devices[0].Count = "true", 500 }, "MPS"},
		"an old driver":  {func(p *pair) { delete(p.shared().node, names.NodeAttrGPUIDs) }, "too old to know gang_ipc.*\n.*upgrade the node's driver"},
		"old, with ordinals": {func(p *pair) {
			p.job.SetMeta("gang_gpu_ids", "ordinals")
			p.node = map[string]string{names.NodeAttrIsolation: "none"}
		}, "^on 1 of the job's nodes .* gang_gpu_ids[^\n]*$"},
		"ordinals beside a faulty GPU": {func(p *pair) {
			p.under("raw_exec").job.SetMeta("gang_gpu_ids", "ordinals")
			p.faulty = true
		}, "get UUIDs despite gang_gpu_ids$"},

		"joined":       {func(p *pair) { p.shared().node[names.NodeAttrMPS] = "true" }, "^$"},
		"steps":        {func(p *pair) { p.a.Config = map[string]any{"command": "gangctl", "args": []string{"parallel", "true"}} }, "^$"},
		"unisolated":   {func(p *pair) { p.node[names.NodeAttrIsolation] = "none" }, "^$"},
		"raw_exec":     {func(p *pair) { p.under("raw_exec") }, "^$"},
		"on two nodes": {func(p *pair) { p.apart = true }, "^$"},
		"independent":  {func(p *pair) { p.job.SetMeta("gang_mode", "independent") }, "^$"},
		"without GPUs": {func(p *pair) { p.b.Resources.Devices = nil }, "^$"},
		"unranked":     {func(p *pair) { p.job.TaskGroups[0].SetMeta("gang_ranked", "false") }, "^$"},
		"containers that see the host": {func(p *pair) {
			p.under("docker").a.Config = map[string]any{"privileged": true, "ipc_mode": "host"}
			p.b.Config = p.a.Config
		}, "^$"},
	} {
		t.Run(name, func(t *testing.T) {
			p := &pair{a: jobtest.Task("t", 2000), b: jobtest.Task("t", 2000)}
			p.job = jobtest.Held("j", jobtest.Group("a", 1, p.a), jobtest.Group("b", 1, p.b))
			p.node = map[string]string{names.NodeAttrIsolation: "full", names.NodeAttrGPUIDs: names.GPUIDsUUIDs}
			c.change(p)
			spec, node := jobtest.Read(t, p.job).Spec, &nomad.Node{Node: api.Node{Attributes: p.node}, GPUs: make([]nomad.GPU, 8)}
			require.NoError(t, spec.Problem)
			members := []memberOnNode{{group: &spec.Groups[0], node: node}, {group: &spec.Groups[1], node: node, growthGroup: p.growthGroup}}
			node.GPUs[0].Faulty = p.faulty
			if p.apart {
				members[1].node = new(*node)
			}
			require.Regexp(t, c.want, strings.Join(placementWarnings(spec, members), "\n"))
		})
	}
}

func TestTheRecommendedShape(t *testing.T) {
	for _, c := range []struct{ milli, perNode, members, gpus int }{
		{16000, 8, 2, 8}, {12000, 8, 2, 6}, {4000, 8, 1, 4}, {11000, 8, 2, 6}, {1500, 4, 1, 2}, {600, 1, 1, 1}, {3000, 1, 3, 1},
	} {
		members, gpus := recommendedShape(c.milli, c.perNode)
		require.Equal(t, []int{c.members, c.gpus}, []int{members, gpus}, c)
	}
}
