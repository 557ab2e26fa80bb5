package server

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/device/internal/monitor"
	"caravan/internal/names"
	"caravan/internal/version"
	"caravan/plugin"
	"caravan/plugin/devicepb"
	"caravan/plugin/sharedpb"
)

// Fingerprint sends the GPUs, and again whenever they or their health change.
func (s *Server) Fingerprint(_ *devicepb.FingerprintRequest, stream devicepb.DevicePlugin_FingerprintServer) error {
	var sent []monitor.Offer
	for first := true; ; first = false {
		offers, polled, err := s.offers(stream.Context())
		if err != nil {
			return err
		}
		if first || !slices.EqualFunc(sent, offers, sameGroup) {
			response := &devicepb.FingerprintResponse{}
			for _, offer := range offers {
				response.Groups = append(response.Groups, group(offer))
			}
			if err := stream.Send(response); err != nil {
				return err
			}
			sent = offers
		}
		select {
		case <-polled:
		case <-stream.Context().Done():
			return nil
		}
	}
}

func sameGroup(a, b monitor.Offer) bool {
	return a.Info == b.Info && a.SliceMilli == b.SliceMilli && a.Problem == b.Problem && maps.Equal(a.Links, b.Links) &&
		a.ComputeMode == b.ComputeMode && a.NVLinkDomain == b.NVLinkDomain
}

func group(offer monitor.Offer) *devicepb.Group {
	g := &devicepb.Group{
		Vendor: names.Vendor, Type: names.DeviceType(offer.SliceMilli), Name: offer.UUID, Attributes: attributes(offer),
	}
	for _, id := range sliceIDs(offer) {
		g.Instances = append(g.Instances, &devicepb.Instance{Id: id, Healthy: offer.Problem == "", HealthDescription: offer.Problem})
	}
	return g
}

// attributes includes those of NVIDIA's plugin, under its names and in its units, so that a
// constraint written for that plugin keeps working.
func attributes(offer monitor.Offer) map[string]*sharedpb.Attribute {
	all := map[string]*sharedpb.Attribute{
		names.AttrIndex:     plugin.Int(int64(offer.Index), ""),
		names.AttrSimulated: plugin.Bool(offer.Simulated),
	}
	if offer.NUMANode >= 0 {
		all[names.AttrNUMA] = plugin.Int(int64(offer.NUMANode), "")
	}
	for name, value := range map[string]string{
		names.AttrModel: offer.Model, names.AttrUUID: offer.UUID, names.AttrLinks: formatLinks(offer.Links),
		"pci_bus_id": offer.PCIBusID, "driver_version": offer.DriverVersion, "compute_capability": offer.ComputeCapability,
		"display_state": offer.Display, "persistence_mode": offer.Persistence, names.AttrPluginVersion: version.Number,
		names.AttrComputeMode: offer.ComputeMode, names.AttrNVLinkDomain: offer.NVLinkDomain,
	} {
		if value != "" {
			all[name] = plugin.String(value)
		}
	}
	amount := func(name string, value int64, unit string) {
		if value > 0 {
			all[name] = plugin.Int(value, unit)
		}
	}
	amount(names.AttrMemory, offer.MemoryMiB, "MiB")
	amount(names.AttrUsableMemory, offer.MemoryMiB-offer.ReservedMiB, "MiB")
	amount("power", offer.PowerLimitW, "W")
	amount("bar1", offer.BAR1MiB, "MiB")
	amount("pci_bandwidth", offer.PCIBandwidthMBps, "MB/s")
	amount("cores_clock", offer.MaxCoreClockMHz, "MHz")
	amount("memory_clock", offer.MaxMemoryClockMHz, "MHz")
	return all
}

func formatLinks(links map[int]int) string {
	var parts []string
	for _, index := range slices.Sorted(maps.Keys(links)) {
		parts = append(parts, fmt.Sprintf("%d:%d", index, links[index]))
	}
	return strings.Join(parts, ",")
}
