package doctor

import (
	"context"
	"fmt"

	"caravan/gangctl/internal/report"
)

// checkController returns the health of the leading controller, which is empty if none answers.
func (e *checker) checkController(ctx context.Context) report.Health {
	const check = "controller"
	health, err := e.remote.LeaderHealth(ctx)
	switch {
	case err != nil:
		e.add(levelError, check, fmt.Sprintf("No controller leads, or it can't be reached from here (%v). Without one no Caravan job starts.", err),
			`Start "gangctl agent". If one runs on another machine, give it a -bind address that this one reaches, or set CARAVAN_ADDR.`)
	case !health.OK:
		e.add(levelError, check, "The controller is not healthy: "+health.Problem+".", `See the log of "gangctl agent", and run this with its token.`)
	case !health.Leader:
		e.add(levelError, check, "No controller leads, though one runs.",
			`One takes over within half a minute of a crash. Otherwise see the log of "gangctl agent", and run this with its token.`)
	default:
		e.add(levelOK, check, "A controller leads, and is healthy.", "")
	}
	return health
}
