package nomad

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/internal/names"
)

func TestAllMemoryIsUsableUnlessThePluginSaysOtherwise(t *testing.T) {
	total, usable := &api.Attribute{IntVal: new(int64(81920)), Unit: "MiB"}, &api.Attribute{IntVal: new(int64(81000)), Unit: "MiB"}
	var n Node
	n.addGPU(&api.NodeDeviceResource{Name: "old", Attributes: map[string]*api.Attribute{names.AttrMemory: total}})
	n.addGPU(&api.NodeDeviceResource{Name: "new", Attributes: map[string]*api.Attribute{names.AttrMemory: total, names.AttrUsableMemory: usable}})
	require.Equal(t, []int{81920, 81920}, []int{n.GPUs[0].MemoryMiB, n.GPUs[0].UsableMiB})
	require.Equal(t, []int{81920, 81000}, []int{n.GPUs[1].MemoryMiB, n.GPUs[1].UsableMiB})
}
