package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"caravan/device/internal/monitor"
	"caravan/internal/booking"
	"caravan/internal/names"
	"caravan/plugin/devicepb"
)

// Reserve turns the slices of one device block into a booking.
func (s *Server) Reserve(ctx context.Context, request *devicepb.ReserveRequest) (*devicepb.ReserveResponse, error) {
	offers, _, err := s.offers(ctx)
	if err != nil {
		return nil, err
	}
	ids := request.GetInstanceIds()
	offer, err := offerOf(ids, offers)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	m, dir := s.monitor, s.store
	s.mu.Unlock()
	if err := m.Book(offer); err != nil {
		return nil, err
	}
	b := booking.Booking{
		UUID: offer.UUID, Model: offer.Model, Index: offer.Index, Milli: len(ids) * offer.SliceMilli,
		GPUMemoryMiB: offer.MemoryMiB, NUMANode: offer.NUMANode, NearCPUs: offer.NearCPUs, Simulated: offer.Simulated,
		ReservedMiB: offer.ReservedMiB, Exclusive: offer.ComputeMode == names.ComputeExclusive, Binding: true,
		SliceMilli: offer.SliceMilli, SliceFile: dir.RecordPath(offer.UUID),
	}
	reservation := &devicepb.Reservation{Env: booking.Env([]booking.Booking{b})}
	if offer.Minor >= 0 {
		own := fmt.Sprint("nvidia", offer.Minor)
		b.DevicePath = filepath.Join(s.config.DevRoot, own)
		reservation.Devices = deviceNodes(s.config.DevRoot, own, "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
	}
	// No two blocks share a slice, so none share this key.
	reservation.Env[booking.KeyPrefix+strings.ToUpper(strings.ReplaceAll(slices.Min(ids), "-", "_"))] = b.Encode()
	return &devicepb.ReserveResponse{Reservation: reservation}, nil
}

// offerOf returns the one GPU of which the IDs are different slices.
func offerOf(ids []string, offers []monitor.Offer) (monitor.Offer, error) {
	if len(ids) == 0 {
		return monitor.Offer{}, errors.New("no slices were asked for")
	}
	var owners []monitor.Offer
	for _, offer := range offers {
		if strings.HasPrefix(ids[0], slicePrefix(offer.UUID)) {
			owners = append(owners, offer)
		}
	}
	if len(owners) != 1 {
		return monitor.Offer{}, fmt.Errorf("slice %q names %d of this node's GPUs, not one", ids[0], len(owners))
	}
	free := map[string]bool{}
	for _, id := range sliceIDs(owners[0]) {
		free[id] = true
	}
	for _, id := range ids {
		if !free[id] {
			return monitor.Offer{}, fmt.Errorf("slice %q is asked for twice, or is not one of GPU %s", id, owners[0].UUID)
		}
		free[id] = false
	}
	return owners[0], nil
}

// deviceNodes leaves out the nodes that don't exist, which would keep a container from starting.
func deviceNodes(root string, files ...string) []*devicepb.DeviceNode {
	var nodes []*devicepb.DeviceNode
	for _, file := range files {
		path := filepath.Join(root, file)
		if _, err := os.Stat(path); err == nil {
			nodes = append(nodes, &devicepb.DeviceNode{HostPath: path, TaskPath: "/dev/" + file, Permissions: "rw"})
		}
	}
	return nodes
}
