package admission

// These begin the driver's task events that the controller may look for.
const (
	// NoHandler says that a signal for ToHandlers reached no process.
	NoHandler = "No process handles "
	// DiskMoved and DiskNotMoved say what became of the data of a Previous allocation.
	DiskMoved    = "Moved the sticky disk"
	DiskNotMoved = "Could not move the sticky disk"
)
