package sched

// WaitKind is the gist of a Wait's reason.
type WaitKind string

// The kinds.
const (
	ForDependency WaitKind = "dependency"
	// ForDelay is the delay before a gang's next attempt.
	ForDelay WaitKind = "delay"
	// ForLimit is a limit of its queue or its owner.
	ForLimit WaitKind = "limit"
	// ForResources is a gang that is first in line, or has room kept for it. ForPriority is one behind such a gang.
	ForResources WaitKind = "resources"
	ForPriority  WaitKind = "priority"
	// ForReservation is an advance reservation for others.
	ForReservation WaitKind = "reservation"
	// ForNodes is a gang that needs nodes or GPUs which are out of service.
	ForNodes WaitKind = "unavailable"
	// ForEver is a gang that can never start on these nodes.
	ForEver WaitKind = "never_fits"
)

// inLineKind tells the gangs that lack room from those that lack only their turn. position is the gang's place in line.
func inLineKind(w *waiter, position int) WaitKind {
	if position == 1 || w.reserved {
		return ForResources
	}
	return ForPriority
}
