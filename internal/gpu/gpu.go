// Package gpu is the one interface behind which NVML sits. Package nvml implements it for real
// GPUs and package simulated for GPUs that don't exist.
package gpu

import (
	"errors"
	"time"
)

// ErrLost is in the chain of an error about a GPU that has fallen off the bus or needs a reset.
var ErrLost = errors.New("the GPU is lost")

// Library is the GPUs of one machine. Its methods may be called concurrently, and a failure on
// one GPU says nothing of the others. A call on a broken GPU may never return.
type Library interface {
	// Count returns the number of GPUs, broken ones included.
	Count() (int, error)
	// Describe returns what doesn't change about the GPU at an index below Count.
	Describe(index int) (Info, error)
	// Closeness returns how well two GPUs are connected. See the Link constants.
	Closeness(uuid, peer string) (int, error)
	// Status returns the GPU's present state.
	Status(uuid string) (Status, error)
	// Processes returns each process that uses the GPU once, clients of MPS included.
	Processes(uuid string) ([]Process, error)
	// Activity returns how busy each process has kept the GPU since the Latest of an earlier call. With 0 it goes
	// back as far as NVML does.
	Activity(uuid string, after uint64) (Activity, error)
	// WatchXIDs makes NextXID report the GPU's errors from now on.
	WatchXIDs(uuid string) error
	// NextXID waits up to timeout for an error on a watched GPU, and returns nil if none came.
	NextXID(timeout time.Duration) (*XID, error)
	// Close must be the last call.
	Close() error
}

// Closeness of two GPUs, by the farthest thing that their traffic crosses.
const (
	LinkSystem     = 10 // The interconnect between NUMA nodes.
	LinkNUMANode   = 20 // Several host bridges of one NUMA node.
	LinkHostBridge = 30
	LinkSwitches   = 40 // Several PCIe switches.
	LinkSwitch     = 50
	LinkBoard      = 60
	// LinkNVLink plus the number of links is the closeness over NVLink.
	LinkNVLink = 100
)

// Info describes a GPU. An amount that the GPU doesn't report is 0.
type Info struct {
	Index     int    `json:"index"`
	UUID      string `json:"uuid"`
	Model     string `json:"model"`
	MemoryMiB int64  `json:"memory_mib"`
	// ReservedMiB is the part of MemoryMiB that NVIDIA's driver keeps for itself.
	ReservedMiB int64 `json:"reserved_mib,omitempty"`
	// Minor is the N of /dev/nvidiaN, or -1.
	Minor int `json:"minor"`
	// NUMANode is -1 where the machine doesn't say.
	NUMANode int `json:"numa_node"`
	// NearCPUs is a list such as "0-15,32-47", or empty.
	NearCPUs          string `json:"near_cpus,omitempty"`
	PCIBusID          string `json:"pci_bus_id,omitempty"`
	DriverVersion     string `json:"driver_version,omitempty"`
	ComputeCapability string `json:"compute_capability,omitempty"`
	PowerLimitW       int64  `json:"power_limit_w,omitempty"`
	BAR1MiB           int64  `json:"bar1_mib,omitempty"`
	PCIBandwidthMBps  int64  `json:"pci_bandwidth_mbps,omitempty"`
	MaxCoreClockMHz   int64  `json:"max_core_clock_mhz,omitempty"`
	MaxMemoryClockMHz int64  `json:"max_memory_clock_mhz,omitempty"`
	// Display and Persistence are "Enabled", "Disabled" or empty.
	Display     string `json:"display,omitempty"`
	Persistence string `json:"persistence,omitempty"`
	Simulated   bool   `json:"simulated,omitempty"`
}

// Status is a GPU's state at one moment. A reading that the GPU doesn't report is nil.
type Status struct {
	UsedMiB int64
	// MIG is true while the GPU is divided into MIG devices. Nothing else is read then.
	MIG bool
	// ComputeMode is names.ComputeDefault, ComputeExclusive or ComputeProhibited, or empty.
	ComputeMode string
	Fabric      *Fabric
	// UncorrectedECC counts the memory errors since NVIDIA's driver was loaded.
	UncorrectedECC *int64
	// RemapFailed is true if the GPU could not replace a bad row of its memory.
	RemapFailed bool
	// RemapPending is true if a bad row is out of use until a reset replaces it. RetirementPending is
	// true if a GPU that retires pages instead has a bad one that is still in use.
	RemapPending      bool
	RetirementPending bool
	Recovery          *Recovery
	Utilization       *int64 // Percent.
	MemoryUtilization *int64 // Percent.
	TemperatureC      *int64
	PowerW            *int64
}

// Fabric is a GPU's place in a fabric of NVSwitches. It is zero for a GPU that has none.
type Fabric struct {
	// NotReady says why the GPU can't use its fabric, or is empty.
	NotReady string
	// Domain is "CLUSTER-UUID.CLIQUE" where NVLink reaches other machines, and otherwise empty.
	// GPUs with equal domains can reach each other's memory.
	Domain string
}

// Process is one user of a GPU.
type Process struct {
	// PID is the ID in the host's PID namespace.
	PID int
	// MemoryBytes is 0 where the GPU doesn't say.
	MemoryBytes uint64
}

// Activity is the recent work of a GPU.
type Activity struct {
	// Percent is the part of the time in which it computed, encoded or decoded for each process, by its ID in the
	// host's PID namespace. A process that did nothing may be absent. The server of MPS has the work of its clients.
	Percent map[int]float64
	// WholePercent is the utilization of the whole GPU just now, or nil.
	WholePercent *float64
	// Latest is the time of the last sample, on NVML's clock. It may be set beside an error.
	Latest uint64
}

// XID is an error that NVIDIA's driver reported.
type XID struct {
	// UUID is empty if the driver didn't say which GPU it was.
	UUID string
	Code int
}
