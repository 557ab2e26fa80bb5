package launch

import (
	"caravan/driver/internal/hardware"
	"caravan/internal/names"
)

// ncclDefaults tells NCCL the truth about an isolated task's surroundings.
//
// NCCL takes ranks with one host name for neighbours. Versions 2.18 to 2.21 then look up each one's GPU
// and fail if it is hidden, and under MPS all versions would try to reach it. So each task, or each
// cohort, is a host of its own.
func (t Task) ncclDefaults(setup Setup) map[string]string {
	if !t.Plugin.Isolated() || len(t.Shares.GPUs) == 0 {
		return nil
	}
	host := t.Nomad.GetAllocId() + "-" + t.Nomad.GetName()
	if setup.Cohort.ID != "" {
		host = setup.Cohort.ID
	}
	env := map[string]string{names.EnvNCCLHost: "caravan-" + host}
	// Where NVLink spans machines, NCCL fails without an IMEX channel instead of using the network.
	if len(t.imexChannels()) == 0 && !t.Plugin.UnveilsIMEX() {
		env["NCCL_MNNVL_ENABLE"] = "0"
	}
	// NCCL fails if it finds an adapter and can't lock memory for it.
	if t.Plugin.InfiniBand && hardware.LocksTooLittle() && len(t.Plugin.Devices().InfiniBand()) > 0 {
		env["NCCL_IB_DISABLE"] = "1"
	}
	return env
}
