// Package simulated is a gpu.Library of GPUs that don't exist. They are idle and never fail.
package simulated

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"caravan/internal/gpu"
)

// Machine describes the GPUs to simulate.
type Machine struct {
	Count       int
	Model       string
	MemoryMiB   int64
	ReservedMiB int64
	// Seed decides the UUIDs: equal seeds give equal UUIDs.
	Seed string
	// NVLinkGroup joins each run of so many GPUs by NVLink. With 0 there is only PCIe.
	NVLinkGroup int
	// ComputeMode is one of the values of names.AttrComputeMode.
	ComputeMode string
	// NVLinkDomain is empty unless NVLink reaches other machines.
	NVLinkDomain string
	// ComputeCapability and DriverVersion replace the model's, unless they are empty.
	ComputeCapability string
	DriverVersion     string
}

const (
	nvLinksPerPair   = 12
	driverVersion    = "580.95.05"
	firstPCIBus      = 0x10
	idleTemperatureC = 30
)

type library struct {
	machine Machine
	model   model
	uuids   []string
}

// New returns the machine's GPUs.
func New(machine Machine) gpu.Library {
	l := library{machine: machine, model: modelNamed(machine.Model)}
	for i := range machine.Count {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d", machine.Seed, i))
		l.uuids = append(l.uuids, fmt.Sprintf("GPU-%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
	}
	return l
}

func (l library) Count() (int, error) { return len(l.uuids), nil }

func (l library) Describe(index int) (gpu.Info, error) {
	if index < 0 || index >= len(l.uuids) {
		return gpu.Info{}, fmt.Errorf("no simulated GPU has index %d", index)
	}
	return gpu.Info{
		Index: index, UUID: l.uuids[index], Model: l.machine.Model, MemoryMiB: l.machine.MemoryMiB,
		ReservedMiB: l.machine.ReservedMiB, Simulated: true,
		// No minor number means no device node, and without NearCPUs no task is pinned to this host's CPUs.
		Minor: -1, NUMANode: 0, PCIBusID: fmt.Sprintf("0000:%02x:00.0", firstPCIBus+index),
		DriverVersion:     cmp.Or(l.machine.DriverVersion, driverVersion),
		ComputeCapability: cmp.Or(l.machine.ComputeCapability, l.model.computeCapability),
		PowerLimitW:       l.model.powerLimitW, BAR1MiB: l.model.bar1MiB, PCIBandwidthMBps: l.model.pciBandwidthMBps,
		MaxCoreClockMHz: l.model.coreClockMHz, MaxMemoryClockMHz: l.model.memoryClockMHz,
		Display: "Disabled", Persistence: "Enabled",
	}, nil
}

func (l library) Closeness(uuid, peer string) (int, error) {
	a, b := slices.Index(l.uuids, uuid), slices.Index(l.uuids, peer)
	if a < 0 || b < 0 {
		return 0, fmt.Errorf("%s and %s are not both simulated GPUs", uuid, peer)
	}
	if group := l.machine.NVLinkGroup; group > 0 && a/group == b/group {
		return gpu.LinkNVLink + nvLinksPerPair, nil
	}
	return gpu.LinkHostBridge, nil
}

func (l library) Status(uuid string) (gpu.Status, error) {
	return gpu.Status{
		ComputeMode: l.machine.ComputeMode, Fabric: &gpu.Fabric{Domain: l.machine.NVLinkDomain}, Recovery: new(gpu.RecoveryNone),
		UncorrectedECC: new(int64), Utilization: new(int64), MemoryUtilization: new(int64),
		TemperatureC: new(int64(idleTemperatureC)), PowerW: new(l.model.powerLimitW / 10), // An idle GPU draws about a tenth.
	}, l.check(uuid)
}

func (l library) Processes(uuid string) ([]gpu.Process, error) { return nil, l.check(uuid) }
func (l library) WatchXIDs(uuid string) error                  { return l.check(uuid) }
func (library) Close() error                                   { return nil }

func (library) Activity(string, uint64) (gpu.Activity, error) {
	return gpu.Activity{}, errors.New("a simulated GPU has no samples")
}

func (library) NextXID(timeout time.Duration) (*gpu.XID, error) {
	time.Sleep(timeout)
	return nil, nil
}

func (l library) check(uuid string) error {
	if !slices.Contains(l.uuids, uuid) {
		return fmt.Errorf("%s is not a simulated GPU", uuid)
	}
	return nil
}
