package admission

// These begin the driver's task events that the controller may look for.
const (
	// NoHandler says that a signal for ToHandlers reached no process.
	NoHandler = "No process handles "
	// GuardKilled is followed by the figures of a task that passed its share of GPU memory.
	GuardKilled = "Killed by the memory guard: "
	// DiskMoved and DiskNotMoved say what became of the data of a Previous allocation.
	DiskMoved    = "Moved the sticky disk"
	DiskNotMoved = "Could not move the sticky disk"
)
