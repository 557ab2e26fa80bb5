package launch

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"caravan/driver/internal/sandbox"
	"caravan/internal/booking"
)

// devices lists the nodes of the GPUs that the task may open, those through which CUDA reaches any
// GPU, and the RDMA adapters'.
func (t Task) devices(setup Setup) ([]sandbox.Device, error) {
	if len(t.Shares.Foreign) > 0 {
		return nil, fmt.Errorf("%s was booked by NVIDIA's plugin, which doesn't name its device nodes, so it can't be isolated; "+
			`ask for nvidia/milligpu, or use a container driver`, t.Shares.Foreign[0])
	}
	var devices []sandbox.Device
	for _, d := range t.Nomad.GetDevices() {
		target := filepath.Join("/", cmp.Or(d.GetTaskPath(), d.GetHostPath()))
		devices = append(devices, sandbox.Device{Source: d.GetHostPath(), Target: target})
	}
	for _, b := range slices.Concat(t.Shares.GPUs, setup.Cohort.PeerGPUs) {
		if b.DevicePath == "" {
			continue
		}
		for _, name := range []string{filepath.Base(b.DevicePath), "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset"} {
			devices = append(devices, sandbox.Device{Source: filepath.Join(filepath.Dir(b.DevicePath), name), Target: "/dev/" + name})
		}
	}
	others := t.imexChannels()
	if t.Plugin.InfiniBand {
		others = append(others, t.Plugin.Devices().InfiniBand()...)
	}
	if t.SeesAllGPUs() {
		others = append(others, "dxg")
	}
	for _, name := range others {
		devices = append(devices, sandbox.Device{Source: t.Plugin.Devices().Path(name), Target: "/dev/" + name})
	}
	return devices, nil
}

// SeesAllGPUs reports whether the task can open every GPU of the node. An isolated one can under WSL,
// where GPUs have no nodes of their own and /dev/dxg leads to all of them.
func (t Task) SeesAllGPUs() bool {
	return !t.Plugin.Isolated() || slices.ContainsFunc(t.Shares.GPUs, func(b booking.Booking) bool { return !b.Simulated && b.DevicePath == "" })
}

// imexChannels returns the nodes of the channels that the task gets.
func (t Task) imexChannels() []string {
	if len(t.Shares.GPUs) == 0 {
		return nil
	}
	found, _ := t.Plugin.Devices().IMEXChannels(t.Plugin.IMEXChannels) // The driver reports the others.
	return found
}
