package doctor

import (
	"context"
	"errors"
	"fmt"

	"caravan/gangctl/internal/control/record"
)

// checkState looks for stored statistics that the controller can't read, and for the copies that it
// has kept of damaged variables. It skips what the token may not read, which checkToken has reported.
func (e *checker) checkState(ctx context.Context) {
	const check = "state"
	store := record.NewStore(e.remote.Nomad, e.remote.StateNamespace())
	_, errUsage := store.LoadUsage(ctx)
	_, errWorkload := store.LoadWorkload(ctx)
	for _, err := range []error{errUsage, errWorkload} {
		var unreadable *record.Unreadable
		if !errors.As(err, &unreadable) {
			continue
		}
		fix := "None: scheduling goes on. The controller keeps a copy, and starts the figures afresh."
		if errors.Is(err, record.ErrNewer) {
			fix = "Install one release everywhere. Until then an older controller schedules, but saves none of these figures."
		}
		e.add(levelWarning, check, fmt.Sprintf("The variable %s can't be read: %v.", unreadable.Path, unreadable.Err), fix)
	}
	if copies, _ := store.DamagedCopies(ctx); len(copies) > 0 {
		e.add(levelWarning, check, "The controller has replaced damaged variables, and kept copies: "+joinFirstFew(copies)+".",
			`Read them with "nomad var get", and then remove them with "nomad var purge".`)
	}
}
