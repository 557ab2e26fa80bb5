package monitor

import (
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/device/internal/xid"
	"caravan/internal/gpu"
)

// judgeRecovery turns the driver's recovery action into a fault or a reason to be busy. Neither is
// stored: the driver keeps the action until the GPU has recovered.
func (m *Monitor) judgeRecovery(c *card) (fault, busy string) {
	if c.recovery == gpu.RecoveryNone {
		return "", ""
	}
	text := "NVIDIA's driver asks for " + c.recovery.String()
	var causes []string
	for _, seen := range c.xids {
		if m.serious(seen.Code) {
			causes = append(causes, xid.Describe(seen.Code))
		}
	}
	if len(causes) > 0 {
		text += ", after " + strings.Join(causes, " and ")
	}
	if c.recovery.StopsWork() {
		return text, ""
	}
	return "", text
}

// judgeMemory judges the GPU's repairs of its own memory.
func (m *Monitor) judgeMemory(c *card, status gpu.Status) (fault, busy string) {
	message := ""
	if status.RemapPending {
		message = "a bad row of the GPU's memory is out of use, and will be remapped at its next reset"
	}
	m.notice(hclog.Warn, "remap "+c.info.UUID, message, "gpu", c.info.UUID)
	switch {
	case status.RemapFailed:
		return "a bad row of the GPU's memory could not be remapped", ""
	case status.RetirementPending:
		// GPUs from before Ampere can hand a bad page out again until then.
		return "", "a bad page of its memory stays in use until the GPU is reset"
	case status.RemapPending && !c.driverAnswers && m.serious(xid.DoubleBitECC) && c.sawXID(xid.DoubleBitECC, time.Time{}):
		// A pending row alone is safe. After this XID the catalogue asks for a drain and a reset.
		return "", "it needs a reset to remap a bad row, after " + xid.Describe(xid.DoubleBitECC)
	}
	return "", ""
}
