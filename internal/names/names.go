// Package names holds the names on which the controller, the device plugin and the driver
// must agree. Released names never change their meaning.
package names

import (
	"strconv"
	"strings"
)

// The programs. A plugin's file name is also the label of its block in Nomad's config.
const (
	DevicePlugin = "nomad-device-caravan"
	DriverPlugin = "nomad-driver-caravan"
	// Driver is what a jobspec writes after "driver =".
	Driver = "caravan"
)

// GateTask is the prestart task that the controller adds to each group.
const GateTask = "gang-gate"

// KeepTask is the poststop task that the controller adds to a group with a sticky disk and tasks under
// other drivers. It runs no command, and only has our driver keep the data.
const KeepTask = "gang-keep"

// InterruptTask is the name of the job, and of its task, that ends the downloads of a stopped member.
const InterruptTask = "gang-interrupt"

// SharedMemoryPrefix starts the path of each folder in which members of a gang share memory. The link
// SharedMemoryOwner in it leads to the driver's state of a task that uses it.
const (
	SharedMemoryPrefix = "/dev/shm/caravan-"
	SharedMemoryOwner  = "owner"
)

// WholeGPU is one GPU in milli.
const WholeGPU = 1000

// A physical GPU is one device group, Vendor/TYPE/UUID. TYPE gives the size of its slices.
const (
	Vendor = "nvidia"
	// MilliType has slices of one milli.
	MilliType = "milligpu"
	// NvidiaType is how NVIDIA's own plugin offers whole GPUs.
	NvidiaType = "gpu"
)

var sliceMilli = map[string]int{MilliType: 1, "milligpu_x10": 10, "milligpu_x50": 50}

// SliceMilli returns the size of one slice of a device type, or 0 if the type is not ours.
func SliceMilli(deviceType string) int { return sliceMilli[deviceType] }

// DeviceType is the inverse of SliceMilli. It returns "" for a size that is not offered.
func DeviceType(milli int) string {
	for deviceType, size := range sliceMilli {
		if size == milli {
			return deviceType
		}
	}
	return ""
}

// Device attributes that the controller reads.
const (
	AttrModel  = "model"  // string
	AttrUUID   = "uuid"   // string
	AttrIndex  = "index"  // int
	AttrMemory = "memory" // int, in MiB
	// AttrUsableMemory is an int, in MiB: AttrMemory less what NVIDIA's driver keeps for itself.
	// Shares are parts of it. Plugins of the first release lack it.
	AttrUsableMemory = "usable_memory"
	// AttrComputeMode is ComputeDefault, ComputeExclusive or ComputeProhibited, or absent.
	AttrComputeMode = "compute_mode"
	// AttrNVLinkDomain is a string, and present only where NVLink reaches other machines, as on GB200.
	AttrNVLinkDomain = "nvlink_domain"
	// AttrNUMA is an int, and absent where the machine doesn't say.
	AttrNUMA = "numa_node"
	// AttrLinks is a string such as "1:112,2:30": the index of each other GPU of the node
	// and how close it is. Higher is closer, and any NVLink is above any PCIe path.
	AttrLinks = "links"
	// AttrSimulated is true for a GPU that doesn't exist.
	AttrSimulated = "simulated"
	// AttrPluginVersion is the device plugin's version.
	AttrPluginVersion = "plugin_version"
)

// The values of AttrComputeMode.
const (
	ComputeDefault = "default"
	// ComputeExclusive allows one CUDA context, so the GPU can be shared only under MPS.
	ComputeExclusive  = "exclusive_process"
	ComputeProhibited = "prohibited"
)

// Device stats that the controller reads. One slice of each GPU has them.
const (
	StatUtilization = "GPU utilization" // percent
	StatMemory      = "Memory state"    // MiB
)

// BusyPrefix starts the health description of a GPU that works but should get no new
// bookings. Any other description of an unhealthy GPU is a fault, and its gangs move.
const BusyPrefix = "busy: "

// IsFault reports whether an unhealthy GPU's description is that of a fault.
func IsFault(healthDescription string) bool {
	return !strings.HasPrefix(healthDescription, BusyPrefix)
}

// Node attributes and meta that the controller reads.
const (
	// NodeAttrGuard is "kill", "warn" or "off": what the driver does to a task past its share.
	NodeAttrGuard = "driver.caravan.memory_guard"
	// NodeAttrMPS is "true" where the driver puts fractions under MPS.
	NodeAttrMPS = "driver.caravan.mps"
	// NodeAttrMPSDown is "true" while the daemon can't be started, and with it no task that has a fraction.
	NodeAttrMPSDown = "driver.caravan.mps_down"
	// NodeAttrIsolation is "full", "partial" or "none".
	NodeAttrIsolation = "driver.caravan.isolation"
	// NodeAttrNVML is "ok", or why the driver can't open NVIDIA's library.
	NodeAttrNVML = "driver.caravan.nvml"
	// NodeAttrVersion is the driver's version.
	NodeAttrVersion = "driver.caravan.version"
	// NodeAttrSignals is "true" where the driver knows the signals of package admission.
	NodeAttrSignals = "driver.caravan.signals"
	// NodeAttrInterrupts is "true" where the driver can run an InterruptTask.
	NodeAttrInterrupts = "driver.caravan.interrupts"
	// NodeAttrTaskAPI is "true" where a gate can read its variable through Nomad's Task API, and so
	// needs no template.
	NodeAttrTaskAPI = "driver.caravan.task_api"
	// NodeAttrGPUIDs is the driver's default of GPUIDsUUIDs and GPUIDsOrdinals. A driver that lacks it
	// knows neither gang_gpu_ids nor gang_ipc.
	NodeAttrGPUIDs = "driver.caravan.gpu_ids"
	// NodeAttrHardLimit is "ok" where NVIDIA's driver refuses a task memory past its share, or why it doesn't.
	NodeAttrHardLimit = "driver.caravan.hard_limit"
	// NodeAttrContainers is "true" where the guard and the hard limit cover Docker's and Podman's tasks.
	NodeAttrContainers = "driver.caravan.limits_containers"
	// NodeAttrInfiniBand is "ok" where tasks can use RDMA, "none" where the node has no adapter, or what is wrong.
	NodeAttrInfiniBand = "driver.caravan.infiniband"
	// NodeAttrRDMADevices lists the nodes in /dev/infiniband that tasks get, such as "uverbs0,rdma_cm".
	NodeAttrRDMADevices = "driver.caravan.rdma_devices"
	// NodeAttrLockedMemory is how much memory a task may lock: "unlimited", or a number of bytes.
	NodeAttrLockedMemory = "driver.caravan.locked_memory"
	// NodeAttrIMEX is "ok" where tasks with GPUs can open an IMEX channel, "none" where the node has
	// no channel, or what is wrong.
	NodeAttrIMEX = "driver.caravan.imex"
	// NodeAttrUVM is "ok", or why CUDA will find no nvidia-uvm. It is absent without NVIDIA's driver.
	NodeAttrUVM = "driver.caravan.uvm"
	// NodeAttrUserProofKeys lists the public keys by whose proof alone the driver runs a task as another
	// user than its default one, or is NoUserProofKeys. A driver that lacks it can't run a task as its owner.
	NodeAttrUserProofKeys = "driver.caravan.user_proof_keys"
	// NodeAttrSwitchesUser is "true" where the driver runs as root, and so can run a task as any user.
	NodeAttrSwitchesUser = "driver.caravan.switches_user"
	// NodeMetaAddress replaces the address at which other members reach those on this node.
	NodeMetaAddress = "caravan_address"
	// NodeMetaCPUs replaces the number of the node's cores, as Slurm's commands count CPUs.
	NodeMetaCPUs = "caravan_cpus"
	// NodeMetaFeatures has the words that Slurm's --constraint can ask for, with commas between them.
	NodeMetaFeatures = "caravan_features"
)

// NoUserProofKeys is the value of NodeAttrUserProofKeys where any job may choose its user.
const NoUserProofKeys = "none"

// A task's GPU environment. The lists have one value for each GPU, in the same order.
const (
	EnvCUDADevices   = "CUDA_VISIBLE_DEVICES"
	EnvNvidiaDevices = "NVIDIA_VISIBLE_DEVICES"
	EnvGPUMilli      = "CARAVAN_GPU_MILLI"
	EnvGPUMemory     = "CARAVAN_GPU_MEMORY_MIB"
)

// The ways to name GPUs in EnvCUDADevices. EnvNvidiaDevices always has UUIDs.
const (
	GPUIDsUUIDs    = "uuids"
	GPUIDsOrdinals = "ordinals"
)

// Ordinals are right only with EnvCUDAOrder set to CUDAOrderByBus.
const (
	EnvCUDAOrder   = "CUDA_DEVICE_ORDER"
	CUDAOrderByBus = "PCI_BUS_ID"
)

// EnvNCCLHost replaces the name by which NCCL decides which ranks share a machine.
const EnvNCCLHost = "NCCL_HOSTID"

// EnvShareUUID is the variable that has the GPU of one share of a podman task with several.
func EnvShareUUID(share int) string { return "CARAVAN_GPU_UUID_" + strconv.Itoa(share) }
