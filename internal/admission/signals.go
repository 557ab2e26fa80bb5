package admission

// Nomad hands any string to a driver as a signal. These are what the controller says to ours, on
// nodes that have names.NodeAttrSignals.
const (
	// ReleaseSignal lets the commands of an allocation run. It may come more than once.
	ReleaseSignal = "caravan:release"
	// ToHandlers goes before a signal's name. The signal is then sent to those of the task's
	// processes that handle it, and to no others.
	ToHandlers = "caravan:handlers:"
)
