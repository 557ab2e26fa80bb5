package life

import (
	"time"

	"caravan/gangctl/internal/control/record"
)

// Wake returns the first moment after Now at which a method of the gang may answer differently although
// no other fact has changed, or zero if there is none. Until then the caller may keep the answers that
// it has, also those of the StandIn, and that there is no Action. An Action itself has Now in its record,
// and is not to be kept. NextForDerived, which depends on other jobs, returns a moment of its own.
func (g *Gang) Wake() time.Time {
	wake := alarm{now: g.Now}
	wake.at(g.MissingSince.Add(EventLag))
	wake.at(g.ResendAt)
	for _, sent := range g.StopSent {
		wake.at(sent.Add(stopShowsWithin))
	}
	if g.Record != nil {
		g.addRecordDeadlines(&wake)
	}
	if g.Job != nil && g.Job.Spec != nil {
		g.addJobDeadlines(&wake)
	}
	if standIn := g.StandIn(true); standIn != nil {
		standIn.addJobDeadlines(&wake)
	}
	if g.Record != nil && !g.recordApplies() && g.sawRemoval() {
		g.asLastSeen().addJobDeadlines(&wake)
	}
	return wake.first
}

// addRecordDeadlines adds the moments that follow from the record alone.
func (g *Gang) addRecordDeadlines(wake *alarm) {
	current := &g.Record.Current
	wake.at(current.StopAt)
	wake.at(current.HandOverUntil)
	wake.at(current.GPUFaultDeadline)
	wake.at(g.refundDeadline())
	g.addMoveDeadlines(wake)
	if g.Record.Phase == record.Starting {
		wake.at(current.Admitted.Add(g.Timing.StartTimeout))
		wake.at(g.placementDeadline())
	}
	if len(current.Growing) > 0 {
		wake.at(current.GrowingSince.Add(g.Timing.StartTimeout))
	}
}

// addJobDeadlines adds the moments that also depend on the jobspec.
func (g *Gang) addJobDeadlines(wake *alarm) {
	_, keepUntil := g.PreviousRoom()
	wake.at(keepUntil)
	if g.AwaitsBegin() {
		wake.at(g.Begin())
	}
	if g.Phase() == record.Running && len(g.preparingGroups()) > 0 {
		wake.at(g.preparationDeadline())
	}
	if g.Phase() == record.Running && g.Now.Before(g.commandsDeadline()) && g.awaitsFirstTask() {
		wake.at(g.commandsDeadline())
	}
	if g.Phase() == record.Stopping && len(g.Record.Current.Groups) > 0 {
		// The room is kept from the end of the attempt on, which is yet to come. So keepUntil moves on with
		// Now, and must be read again well before it is reached. It is zero until it has passed NotBefore.
		if !keepUntil.IsZero() {
			wake.at(g.Now.Add(g.Timing.KeepRoom / 2))
		}
		wake.at(g.Record.NotBefore.Add(-g.Timing.KeepRoom))
	}
}

// alarm finds the first of some moments that lies after now.
type alarm struct{ now, first time.Time }

func (a *alarm) at(moment time.Time) {
	if moment.After(a.now) && (a.first.IsZero() || moment.Before(a.first)) {
		a.first = moment
	}
}
