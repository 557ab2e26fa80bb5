package doctor

import (
	"maps"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/internal/names"
)

func TestEachLackOfANodeHasItsFinding(t *testing.T) {
	type attributes = map[string]string
	sound := attributes{
		names.NodeAttrGPUIDs: names.GPUIDsUUIDs, names.NodeAttrUVM: "ok", names.NodeAttrInfiniBand: "ok", names.NodeAttrLockedMemory: "unlimited",
		names.NodeAttrIMEX: "none", names.NodeAttrGuard: "kill", names.NodeAttrHardLimit: "ok", names.NodeAttrIsolation: "full",
		names.NodeAttrMPS: "true", names.NodeAttrContainers: "true", "driver.docker": "1",
	}
	for _, test := range []struct {
		node        attributes
		gpu         gpu
		level, says string
	}{
		{},
		{gpu: gpu{exclusive: true}},
		{node: attributes{names.NodeAttrGuard: "off"}},
		{node: attributes{names.NodeAttrIMEX: "ok"}, gpu: gpu{nvlinkDomain: "rack"}},
		{node: attributes{names.NodeAttrUVM: "/dev/nvidia-uvm is missing"}, gpu: gpu{simulated: true}},
		{attributes{names.NodeAttrUVM: "/dev/nvidia-uvm is missing"}, gpu{}, levelError, "nvidia-uvm is missing"},
		{attributes{names.NodeAttrLockedMemory: "8388608"}, gpu{}, levelWarning, "lock only 8.0 MiB"},
		{attributes{names.NodeAttrInfiniBand: "none", names.NodeAttrLockedMemory: "8388608"}, gpu{}, levelNote, "no RDMA adapter"},
		{attributes{names.NodeAttrInfiniBand: "load the module"}, gpu{}, levelWarning, "has an RDMA adapter: load the module"},
		{nil, gpu{nvlinkDomain: "rack"}, levelWarning, "no IMEX channel"},
		{attributes{names.NodeAttrIMEX: "imex_channels gives tasks none"}, gpu{}, levelWarning, "gives tasks none"},
		{attributes{names.NodeAttrMPS: "false"}, gpu{exclusive: true}, levelWarning, "take no fractions"},
		{attributes{names.NodeAttrHardLimit: "it needs 615"}, gpu{}, levelNote, "no hard limit: it needs 615"},
		{attributes{names.NodeAttrContainers: "false"}, gpu{}, levelWarning, "not enforced for containers"},
	} {
		n := node{name: "n", attributes: maps.Clone(sound), driver: &api.DriverInfo{}, gpus: []gpu{test.gpu}}
		maps.Copy(n.attributes, test.node)
		var e checker
		e.checkHardware([]node{n})
		e.checkLimits([]node{n})
		var first finding
		for _, f := range e.list {
			if f.Level != levelOK && first.Level == "" {
				first = *f
			}
		}
		assert.Equal(t, test.level, first.Level, "%+v: %s", test, first.Message)
		assert.Contains(t, first.Message, test.says)
	}
}
