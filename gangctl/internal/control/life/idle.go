package life

import "caravan/gangctl/internal/control/record"

// WarnOfIdleness records the warning that the gang doesn't use its GPUs.
func (g *Gang) WarnOfIdleness(text, action string) *Action {
	r := g.EditRecord()
	r.Current.IdleWarning = record.IdleWarning{At: g.Now, Text: text, Action: action}
	return &Action{Save: r}
}

// RequeueIdle stops the attempt of an idle gang, which then waits behind the jobs that are already in line.
func (g *Gang) RequeueIdle(reason string) *Action {
	action := g.Stop(record.Idle, reason)
	action.Save.IdleRequeues = record.IdleRequeues{Count: g.Record.IdleRequeues.Count + 1, Last: g.Now}
	return action
}

// StopIdle ends the run of an idle gang. Its work isn't done, so it has failed.
func (g *Gang) StopIdle(reason string) *Action {
	action := g.EndBy(record.EndedByIdleness, record.Failed, reason)
	action.Save.Current.Cause = record.Idle
	return action
}
