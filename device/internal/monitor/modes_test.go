//go:build linux && cgo

package monitor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

func TestComputeModeIsFollowed(t *testing.T) {
	r := newRig(t, 1)
	require.Equal(t, names.ComputeDefault, r.Offers()[0].ComputeMode)
	r.set(0, func(g *gputest.GPU) { g.ComputeMode = gputest.ComputeExclusive })
	require.Empty(t, r.poll(0)[0])
	require.Equal(t, names.ComputeExclusive, r.Offers()[0].ComputeMode)

	r.set(0, func(g *gputest.GPU) { g.ComputeMode = gputest.ComputeProhibited })
	require.Contains(t, r.poll(0)[0], `busy: its compute mode is "prohibited"`)
	require.ErrorContains(t, r.Book(r.Offers()[0]), "prohibited")
	r.set(0, func(g *gputest.GPU) { g.Errors = map[string]int{"nvmlDeviceGetComputeMode": gputest.ErrorUnknown} })
	require.Contains(t, r.poll(0)[0], "prohibited", "no answer changes nothing")

	r.set(0, func(g *gputest.GPU) { g.ComputeMode, g.Errors = gputest.ComputeDefault, nil })
	require.Empty(t, r.poll(0)[0])
	require.NoError(t, r.Book(r.Offers()[0]))
}

func TestGPUWaitsForItsFabric(t *testing.T) {
	r := newRig(t, 3)
	setFabric := func(fabric gputest.Fabric) {
		for i := range 2 {
			r.set(i, func(g *gputest.GPU) { g.Fabric, g.NVLinks = &fabric, []int{gputest.NVSwitch, gputest.NVSwitch} })
		}
	}
	setFabric(gputest.Fabric{State: gputest.FabricInProgress})
	busy := "busy: its NVLink fabric is not ready (registration is in progress); check Fabric Manager"
	require.Equal(t, []string{busy, busy, ""}, r.restart())
	require.ErrorContains(t, r.Book(r.Offers()[0]), "Fabric Manager")
	require.Equal(t, 30, r.Offers()[0].Links[1])

	r.set(0, func(g *gputest.GPU) { g.Errors = map[string]int{"nvmlDeviceGetGpuFabricInfoV": gputest.ErrorTimeout} })
	require.Equal(t, busy, r.poll(0)[0], "no answer changes nothing")
	r.set(0, func(g *gputest.GPU) { g.Errors = nil })

	setFabric(gputest.Fabric{State: gputest.FabricCompleted, ClusterUUID: [16]byte{15: 1}, Clique: 4})
	require.Equal(t, []string{"", "", ""}, r.poll(0))
	require.Equal(t, 102, r.Offers()[0].Links[1], "the links have come up")
	require.Equal(t, "00000000-0000-0000-0000-000000000001.4", r.Offers()[0].NVLinkDomain)
	require.Empty(t, r.Offers()[2].NVLinkDomain)

	setFabric(gputest.Fabric{State: gputest.FabricNotStarted})
	r.config.IgnoreFabric = true
	require.Equal(t, []string{"", "", ""}, r.restart())
	require.NoError(t, r.Book(r.Offers()[0]))
}
