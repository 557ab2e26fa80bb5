package jobspec

import (
	"maps"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/names"
)

func TestOnlyAdaptersThatEveryNodeCanUseAreGiven(t *testing.T) {
	node := func(devices, locked string) map[string]string {
		return map[string]string{names.NodeAttrRDMADevices: devices, names.NodeAttrLockedMemory: locked}
	}
	two := node("uverbs0,uverbs1,rdma_cm", "unlimited")
	assert.Equal(t, []string{"uverbs0", "rdma_cm"}, CommonRDMA([]map[string]string{two, node("uverbs0,rdma_cm", "unlimited")}))
	assert.Empty(t, CommonRDMA([]map[string]string{two, node("uverbs0", "8388608")}))
	assert.Empty(t, CommonRDMA([]map[string]string{two, node("", "unlimited")}))
}

func TestDockerGetsRDMAUnlessItsConfigSpeaksOfIt(t *testing.T) {
	adapter, memlock := object{"host_path": "/dev/infiniband/uverbs0", "container_path": "/dev/infiniband/uverbs0"}, object{"memlock": "-1"}
	fuse, files := object{"host_path": "/dev/fuse"}, object{"nofile": "4096"}
	for name, test := range map[string]struct{ config, changes object }{
		"plain":      {object{}, object{"devices": []any{adapter}, "ulimit": []any{memlock}}},
		"others":     {object{"devices": []any{fuse}, "ulimit": files}, object{"devices": []any{fuse, adapter}, "ulimit": []any{files, memlock}}},
		"own device": {object{"devices": []any{object{"host_path": "/dev/infiniband"}}}, nil},
		"own limit":  {object{"ulimit": []any{object{"memlock": "1024"}}}, nil},
		"a bridge":   {object{"network_mode": "bridge"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			config := object{"network_mode": "host"}
			maps.Copy(config, test.config)
			var log []undoStep
			target, want := object{"Config": maps.Clone(config)}, maps.Clone(config)
			maps.Copy(want, test.changes)
			gang := Spec{Groups: []Group{{Count: 2}}}
			gang.addRDMA(editor{target: target, log: &log}, &api.Task{Driver: "docker", Config: config}, 1, []string{"uverbs0"})
			require.Equal(t, object{"Config": want}, target)
			require.NoError(t, undo(target, log))
			require.Equal(t, object{"Config": config}, target)
		})
	}
}
