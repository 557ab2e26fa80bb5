package monitor

import (
	"cmp"

	"caravan/internal/names"
)

// keepModes notes the compute mode, the fabric and the recovery action. Where NVML doesn't say, the
// last answer holds, so that a failed call neither changes an attribute nor frees the GPU for work.
func (c *card) keepModes(r *reading) {
	c.computeMode = cmp.Or(r.status.ComputeMode, c.computeMode)
	if r.status.Fabric != nil {
		c.fabric = *r.status.Fabric
	}
	c.driverAnswers = r.status.Recovery != nil
	if c.driverAnswers {
		c.recovery = *r.status.Recovery
	}
}

// cannotStart says why no CUDA program could start on a GPU that isn't broken, or returns "".
func (m *Monitor) cannotStart(c *card) string {
	switch {
	case c.fabric.NotReady != "" && !m.config.IgnoreFabric:
		return "its NVLink fabric is not ready (" + c.fabric.NotReady + "); check Fabric Manager"
	case c.computeMode == names.ComputeProhibited:
		return `its compute mode is "prohibited"; "nvidia-smi -c DEFAULT" allows work`
	}
	return ""
}
