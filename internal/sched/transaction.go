package sched

import "slices"

// transaction is how actions change the state of a cycle. Each of its operations takes effect at
// once, so the next one sees it, and first notes how to undo it. The operations are in the other
// transaction files.
//
// A rollback restores all of state. It leaves what the attempt has found out or used up: the time
// to wake, the findings about a waiter, and the budgets of the searches.
type transaction struct {
	*cycle
	// undo and savedNodes have the changes since the last commit, oldest first. Nodes have a list of
	// their own because they are so many, and savedMilli is the storage for their GPUs.
	undo       []func()
	savedNodes []savedNode
	savedMilli []int
}

// savedNode is the earlier state of a node.
type savedNode struct {
	node   int
	target *nodeState
	before nodeState
	// room is the one that target belongs to, or nil.
	room *room
}

// try runs some operations, and rolls them all back if they report failure. It may be nested: what
// an inner try has kept is still undone if an outer one fails.
func (tx *transaction) try(operations func() bool) bool {
	changes, nodes := len(tx.undo), len(tx.savedNodes)
	if operations() {
		return true
	}
	for _, undo := range slices.Backward(tx.undo[changes:]) {
		undo()
	}
	restored := tx.savedNodes[nodes:]
	for _, saved := range slices.Backward(restored) {
		if saved.room != nil {
			saved.room.setNode(saved.node, &saved.before)
		} else {
			saved.target.copyFrom(&saved.before)
		}
	}
	for i := range restored {
		tx.reservations.rebuildBackfillRooms(restored[i].node)
	}
	tx.undo, tx.savedNodes = tx.undo[:changes], tx.savedNodes[:nodes]
	return false
}

// commit makes all changes final. It must not be called inside a try.
func (tx *transaction) commit() {
	tx.undo, tx.savedNodes, tx.savedMilli = tx.undo[:0], tx.savedNodes[:0], tx.savedMilli[:0]
}

func (tx *transaction) onRollback(undo func()) { tx.undo = append(tx.undo, undo) }

// save makes a rollback restore a variable. The copy is shallow, so a slice in it may be appended to
// or replaced, but its elements must not change.
func save[T any](tx *transaction, variable *T) {
	before := *variable
	tx.onRollback(func() { *variable = before })
}

// saveQueue makes a rollback restore the account of a queue, and of those above it, with the counters
// of a gang in it.
func (tx *transaction) saveQueue(q *queue, g *Gang) {
	tx.saveCounters(q, g)
	for ; q != nil; q = q.parent {
		saved, before := q, q.account
		tx.onRollback(func() {
			saved.account = before
			saved.invalidateOrder()
		})
	}
}

// saveNode makes a rollback restore a node, in every place where the state keeps its free room.
func (tx *transaction) saveNode(node int) {
	tx.saveNodeState(node, &tx.free.nodes[node], tx.free)
	tx.saveNodeState(node, &tx.soon.nodes[node], tx.soon)
	if unbooked := tx.restarts.unbooked[node]; unbooked != nil {
		tx.saveNodeState(node, unbooked, nil)
	}
	for _, r := range tx.reservations.all {
		if spare := r.spare[node]; spare != nil {
			tx.saveNodeState(node, spare, nil)
		}
	}
}

func (tx *transaction) saveNodesOf(members []Member) {
	for i := range members {
		if i == 0 || members[i].Node != members[i-1].Node {
			tx.saveNode(members[i].Node)
		}
	}
}

func (tx *transaction) saveNodeState(node int, target *nodeState, r *room) {
	before, start := *target, len(tx.savedMilli)
	tx.savedMilli = append(tx.savedMilli, target.Milli...)
	before.Milli = tx.savedMilli[start:]
	tx.savedNodes = append(tx.savedNodes, savedNode{node: node, target: target, before: before, room: r})
}
