package sched

// A turnAction tries to do something for the waiting gang whose turn it is, and reports whether it
// has. If not, all its changes are rolled back, and the next action is tried.
type turnAction func(tx *transaction, w *waiter) bool

// turnActions are tried in this order. The last one always succeeds.
var turnActions = []turnAction{
	finishMove,
	resume,
	keepOutOfLine,
	admitInReservation,
	admit,
	takeIdleRoom,
	consolidate,
	preempt,
	wait,
}

// finalActions run in this order once every waiting gang has had its turn, and share out what is left.
// Their changes are kept, but for those that they make in a tx.try that fails.
var finalActions = []func(tx *transaction){
	moveToFasterModels,
	grow,
}

// takeTurn tries the turnActions until one succeeds.
func takeTurn(tx *transaction, w *waiter) {
	if w.hadTurn {
		return
	}
	for _, act := range turnActions {
		if tx.try(func() bool { return act(tx, w) }) {
			return
		}
	}
}
