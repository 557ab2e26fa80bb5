//go:build linux && cgo

package server

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"caravan/device/internal/config"
	"caravan/device/internal/host"
	"caravan/device/internal/monitor"
	"caravan/device/internal/store"
	"caravan/internal/gpu"
	"caravan/internal/gpu/gputest"
	"caravan/internal/gpu/nvml"
	"caravan/internal/gpu/simulated"
	"caravan/plugin/schema/schematest"
)

func firstOffer(t *testing.T, library gpu.Library) monitor.Offer {
	defaults, err := config.Parse(nil)
	require.NoError(t, err)
	m := monitor.New(defaults, library, host.Live, store.Dir(t.TempDir()), hclog.NewNullLogger())
	m.Poll(time.Now())
	return m.Offers()[0]
}

func simulatedOffer(t *testing.T, settings string) monitor.Offer {
	data, err := schematest.Encode(config.Schema(), "simulate {\ncount = 2\n"+settings+"\n}")
	require.NoError(t, err)
	c, err := config.Parse(data)
	require.NoError(t, err)
	return firstOffer(t, simulated.New(*c.Machine))
}

func statNames(offer monitor.Offer) []string {
	return slices.Sorted(maps.Keys(groupStats(offer, nil, time.Now()).GetInstances()[sliceIDs(offer)[0]].GetDetails().GetAttributes()))
}

func TestSimulatedGPUsHaveAllThatRealOnesHave(t *testing.T) {
	gpus := gputest.GPUs("a", 2)
	gpus[0].ReservedMiB, gpus[0].NUMANode, gpus[0].NearCPUs = 600, 1, []int{0}
	gpus[0].Fabric = &gputest.Fabric{State: gputest.FabricCompleted, ClusterUUID: [16]byte{1}}
	library, err := nvml.Open(gputest.New(t, gpus).Library())
	require.NoError(t, err)
	defer library.Close()
	fromNVML := firstOffer(t, library)

	// A new field that the stand-in leaves empty would go unnoticed below.
	mayBeZero := []string{"Index", "Minor", "Simulated", "UsedMiB", "MIG", "RemapFailed", "RemapPending", "RetirementPending"}
	for _, value := range []reflect.Value{reflect.ValueOf(fromNVML.Info), reflect.ValueOf(*fromNVML.Status)} {
		for i := range value.NumField() {
			name := value.Type().Field(i).Name
			require.True(t, slices.Contains(mayBeZero, name) || !value.Field(i).IsZero(), "the stand-in reports no %s", name)
		}
	}

	offer := simulatedOffer(t, `nvlink_domain = "rack-1"`)
	require.Equal(t, slices.Sorted(maps.Keys(attributes(fromNVML))), slices.Sorted(maps.Keys(attributes(offer))))
	require.Equal(t, statNames(fromNVML), statNames(offer))
}

func TestSimulatedGPUsTouchNothingOfTheHost(t *testing.T) {
	offer := simulatedOffer(t, "")
	require.Equal(t, -1, offer.Minor)
	require.Empty(t, offer.NearCPUs)
	require.Zero(t, offer.ReservedMiB)
	require.Empty(t, offer.NVLinkDomain)
	require.Empty(t, offer.Problem)
}

func TestSimulatedGPUsFollowTheirSettings(t *testing.T) {
	for model, want := range map[string]string{
		"Tesla T4": "7.5", "NVIDIA A100-SXM4-80GB": "8.0", "a10": "8.6", "L40S": "8.9", "GB200": "10.0", "made up": "9.0",
	} {
		require.Equal(t, want, simulatedOffer(t, `model = "`+model+`"`).ComputeCapability, model)
	}
	offer := simulatedOffer(t, `
		compute_capability = "6.1"
		driver_version     = "535.104.05"
		reserved_memory    = "512MiB"
		compute_mode       = "prohibited"`)
	require.Equal(t, "6.1", offer.ComputeCapability)
	require.Equal(t, "535.104.05", offer.DriverVersion)
	require.EqualValues(t, 512, offer.ReservedMiB)
	require.Contains(t, offer.Problem, "prohibited")
}
