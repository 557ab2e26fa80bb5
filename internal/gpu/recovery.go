package gpu

import "fmt"

// Recovery is what NVIDIA's driver says must be done before a GPU is sound again. The values are
// those of nvmlDeviceGpuRecoveryAction_t, and a newer driver may have others.
type Recovery int

// The recovery actions.
const (
	RecoveryNone Recovery = iota
	RecoveryReset
	RecoveryNodeReboot
	// RecoveryDrainP2P asks that every process with peer-to-peer traffic be ended. The driver then
	// changes to another action.
	RecoveryDrainP2P
	// RecoveryDrainAndReset lets running work finish before the reset.
	RecoveryDrainAndReset
	// RecoveryIMEXDomain means that no new memory can be shared with other machines.
	RecoveryIMEXDomain
	RecoveryBusReset
	RecoverySystemReboot
)

// StopsWork reports whether the work on the GPU must end now. An unknown action stops none.
func (r Recovery) StopsWork() bool {
	switch r {
	case RecoveryReset, RecoveryNodeReboot, RecoveryDrainP2P, RecoveryBusReset, RecoverySystemReboot:
		return true
	default:
		return false
	}
}

// String returns the action as words that can follow "asks for".
func (r Recovery) String() string {
	switch r {
	case RecoveryNone:
		return "nothing"
	case RecoveryReset:
		return "a reset of the GPU"
	case RecoveryNodeReboot:
		return "a reboot of the node"
	case RecoveryDrainP2P:
		return "an end to the GPU's peer-to-peer traffic"
	case RecoveryDrainAndReset:
		return "a reset of the GPU once its tasks have ended"
	case RecoveryIMEXDomain:
		return "a recovery of the IMEX domain"
	case RecoveryBusReset:
		return "a reset of the GPU's PCIe bus"
	case RecoverySystemReboot:
		return "a reboot of the whole system"
	default:
		return fmt.Sprintf("recovery action %d, which this plugin doesn't know", int(r))
	}
}
