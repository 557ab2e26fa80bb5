package driver

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"caravan/driver/internal/hardware"
	"caravan/internal/names"
)

// hardwareAttributes describes what the node has for GPU work besides its GPUs.
func (d *Driver) hardwareAttributes() map[string]string {
	rdmaErr := d.prepareRDMA()
	attributes := map[string]string{
		names.NodeAttrInfiniBand:   verdict(rdmaErr),
		names.NodeAttrIMEX:         verdict(d.imex()),
		names.NodeAttrLockedMemory: "unlimited",
		// Nomad keeps an attribute that is left out, and removes one that is empty.
		names.NodeAttrRDMADevices: "", names.NodeAttrUVM: "",
	}
	if rdmaErr == nil {
		list := strings.Join(d.config.Devices().InfiniBand(), ",")
		attributes[names.NodeAttrRDMADevices] = strings.ReplaceAll(list, hardware.InfiniBandDir+"/", "")
	}
	if bytes := hardware.LockableMemory(); bytes != hardware.Unlimited {
		attributes[names.NodeAttrLockedMemory] = strconv.FormatUint(bytes, 10)
	}
	// Containers get only the nodes that exist, so this is not left to the first task of ours.
	devices := d.config.Devices()
	if !errors.Is(devices.UnifiedMemory(), hardware.ErrNone) {
		d.loadUVM.Do(func() { _ = devices.LoadUnifiedMemory() })
		attributes[names.NodeAttrUVM] = verdict(devices.UnifiedMemory())
	}
	return attributes
}

// verdict is the value of an attribute that says whether something works.
func verdict(err error) string {
	if err != nil {
		return err.Error()
	}
	return "ok"
}

// prepareRDMA lets the tasks that start from now on lock memory, or returns why they get no adapter.
func (d *Driver) prepareRDMA() error {
	devices := d.config.Devices()
	switch found := len(devices.InfiniBand()) > 0; {
	case found && !d.config.InfiniBand:
		return errors.New("the driver's config has infiniband = false")
	case found:
		hardware.RaiseLockableMemory()
		return nil
	case hardware.HasAdapter():
		return fmt.Errorf("the node has an adapter but no %s; load the module ib_uverbs", devices.Path(hardware.InfiniBandDir+"/uverbs0"))
	}
	return hardware.ErrNone
}

func (d *Driver) imex() error {
	devices := d.config.Devices()
	given, err := devices.IMEXChannels(d.config.IMEXChannels)
	switch {
	case err != nil:
		return err
	case !devices.HasIMEX():
		return hardware.ErrNone
	case len(given) == 0 && d.config.Isolated() && !d.config.UnveilsIMEX():
		return errors.New("the node has channels, and imex_channels gives tasks none")
	}
	return nil
}

// prepareHardware gets the node ready for a task, and tells the task what it will lack.
func (d *Driver) prepareHardware(t *task) {
	if err := d.prepareRDMA(); err == nil && hardware.LocksTooLittle() && len(t.Shares.GPUs) > 0 {
		d.emit(t, fmt.Sprintf("RDMA won't work: the task can lock only %d KiB of memory; give Nomad's unit LimitMEMLOCK=infinity", hardware.LockableMemory()>>10))
	}
	if len(t.Shares.GPUs) == 0 || t.Shares.GPUs[0].DevicePath == "" {
		return
	}
	err := hardware.Devices(filepath.Dir(t.Shares.GPUs[0].DevicePath)).LoadUnifiedMemory()
	if err != nil && !errors.Is(err, hardware.ErrNone) {
		d.emit(t, fmt.Sprintf(`CUDA will fail to start: %v; run "nvidia-modprobe -u -c=0" on the node, and at each boot`, err))
	}
	if _, err := d.config.Devices().IMEXChannels(d.config.IMEXChannels); err != nil {
		d.emit(t, fmt.Sprintf("NVLink to other nodes may not work: %v", err))
	}
}
