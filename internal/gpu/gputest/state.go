package gputest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
)

// NVML's return codes, for the error fields of GPU and State.
const (
	ErrorInvalidArgument  = 2
	ErrorNotSupported     = 3
	ErrorNoPermission     = 4
	ErrorDriverNotLoaded  = 9
	ErrorTimeout          = 10
	ErrorFunctionNotFound = 13
	ErrorLost             = 15
	ErrorVersionMismatch  = 25
	ErrorUnknown          = 999
)

// NVML's compute modes.
const (
	ComputeDefault    = 0
	ComputeProhibited = 2
	ComputeExclusive  = 3
)

// NVML's recovery actions.
const (
	RecoveryNone = iota
	RecoveryReset
	RecoveryNodeReboot
	RecoveryDrainP2P
	RecoveryDrainAndReset
	RecoveryIMEXDomain
	RecoveryBusReset
	RecoverySystemReboot
)

// NVML's states of a GPU's registration with Fabric Manager.
const (
	FabricNotSupported = iota
	FabricNotStarted
	FabricInProgress
	FabricCompleted
)

// NVML's summaries of a fabric's health.
const (
	FabricHealthy = iota + 1
	FabricUnhealthy
	FabricLimited
)

// NVSwitch, in GPU.NVLinks, is a link to a switch.
const NVSwitch = -1

// State is the machine that the stand-in shows.
type State struct {
	GPUs []GPU
	// InitError makes NVML fail to start.
	InitError int
}

// GPU is one GPU. Its index in State.GPUs is also its minor number.
type GPU struct {
	UUID      string
	Model     string
	MemoryMiB int
	// ReservedMiB is the part of MemoryMiB that NVIDIA's driver keeps for itself.
	ReservedMiB int
	ComputeMode int
	// Fabric is nil for a GPU that is behind no NVSwitch, or older than Hopper.
	Fabric *Fabric
	// NUMANode is -1 if unknown. GPUs of one node share a host bridge.
	NUMANode int
	NearCPUs []int
	// NVLinks has, for each link, the index of the GPU at its other end, or NVSwitch.
	NVLinks []int
	MIG     bool
	// MemoryError is returned by the queries of memory alone.
	MemoryError int
	// IsNUMANode makes the GPU's memory a NUMA node of the host.
	IsNUMANode bool

	Processes []Process
	// UnlistedMiB is memory in use by processes that NVML doesn't list.
	UnlistedMiB int
	Utilization int

	// XIDs only grows: append a code to raise it.
	XIDs           []int
	UncorrectedECC int
	RemapFailed    bool
	// RepairPending says that bad memory will be taken out of use at the next reset. A GPU does that
	// by remapping rows, unless RetiresPages makes it one from before Ampere.
	RepairPending bool
	RetiresPages  bool
	// Recovery is the driver's recovery action, and RecoveryError the return code of that field alone.
	Recovery      int
	RecoveryError int
	// Errors has the code that a function returns on this GPU, by the function's name.
	Errors map[string]int
	// Error is returned by every call on the GPU, and Hang blocks every call while it is set.
	Error int
	Hang  bool
}

// Fabric is a GPU's registration with Fabric Manager.
type Fabric struct {
	State int
	// Status is the return code of a completed registration.
	Status int
	// ClusterUUID is zero unless NVLink reaches other machines.
	ClusterUUID [16]byte
	Clique      int
	Health      int
}

// Process holds GPU memory for as long as its PID is alive.
type Process struct {
	PID       int
	MemoryMiB int
	// List is the list of NVML's that has it: "compute" (the default), "graphics" or "mps".
	List string
	// Percent and DecoderPercent are how busy it keeps the GPU, for NVML's samples. Those outlast the process.
	Percent, DecoderPercent int
}

// GPUs returns healthy, idle GPUs of 81920 MiB, none of it reserved. Each seed gives other UUIDs.
func GPUs(seed string, count int) []GPU {
	gpus := make([]GPU, count)
	for i := range gpus {
		sum := sha256.Sum256([]byte(seed))
		uuid := fmt.Sprintf("GPU-%x-0000-0000-0000-%012d", sum[:4], i)
		gpus[i] = GPU{UUID: uuid, Model: "NVIDIA H100 80GB HBM3", MemoryMiB: 81920, NUMANode: -1}
	}
	return gpus
}

func (s State) encode() []byte {
	var out bytes.Buffer
	fmt.Fprintf(&out, "-1 count %d\n-1 init_error %d\n", len(s.GPUs), s.InitError)
	for i, g := range s.GPUs {
		g.encode(func(key string, value any) { fmt.Fprintln(&out, i, key, value) })
	}
	return out.Bytes()
}

func (g GPU) encode(line func(key string, value any)) {
	line("uuid", g.UUID)
	line("model", g.Model)
	for key, value := range map[string]int{
		"memory": g.MemoryMiB, "unlisted": g.UnlistedMiB, "utilization": g.Utilization, "ecc": g.UncorrectedECC, "error": g.Error,
		"memory_error": g.MemoryError, "reserved": g.ReservedMiB, "compute_mode": g.ComputeMode,
		"recovery": g.Recovery, "recovery_error": g.RecoveryError,
	} {
		if value != 0 {
			line(key, value)
		}
	}
	for function, code := range g.Errors {
		line(function, code)
	}
	if f := g.Fabric; f != nil {
		line("fabric_cluster", fmt.Sprintf("%x", f.ClusterUUID))
		line("fabric_state", f.State)
		line("fabric_status", f.Status)
		line("fabric_clique", f.Clique)
		line("fabric_health", f.Health)
	}
	for key, set := range map[string]bool{
		"mig": g.MIG, "remap_failed": g.RemapFailed, "hang": g.Hang, "is_numa_node": g.IsNUMANode,
		"repair_pending": g.RepairPending, "retires_pages": g.RetiresPages,
	} {
		if set {
			line(key, 1)
		}
	}
	if g.NUMANode >= 0 {
		line("numa", g.NUMANode)
	}
	for key, values := range map[string][]int{"cpu": g.NearCPUs, "nvlink": g.NVLinks, "xid": g.XIDs} {
		for _, value := range values {
			line(key, value)
		}
	}
	for _, p := range g.Processes {
		line(cmp.Or(p.List, "compute"), fmt.Sprint(p.PID, p.MemoryMiB))
		if p.Percent+p.DecoderPercent > 0 {
			line("sample", fmt.Sprint(p.PID, p.Percent, p.DecoderPercent))
		}
	}
}
