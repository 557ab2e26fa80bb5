// Package sched decides which gangs start, where, and which must make room. It does no I/O and reads
// no clock: a Snapshot goes in, and a Decision comes out.
//
// One call of Scheduler.Decide is a cycle. It books what runs, puts the waiting gangs in order, and
// gives each a turn, in which the actions of action.go are tried. An action changes the cycle only
// through a transaction, so that one which fails leaves nothing behind.
//
// The parts, by the names of their files:
//
//	cycle, action*, transaction*   one decision, what it can do, and how that is undone
//	cluster, catalog*, cache       the nodes and the gangs' demands, which are kept between decisions
//	room*, empty_cluster           what is free on every node, and how many members fit there
//	plan*                          a node and GPUs for each member of one gang, within one room
//	queue*, waiter*                quotas, limits, fair share, and the order of the waiting gangs
//	occupant, restart, reservation who has room now, who gets it back, and who is to have it later
//	advance*                       the nodes and GPUs that operators have reserved for a time
//	move*, round*                  whom to move, and who has the next turn on each GPU model
//	victim*                        whom to preempt
//	idle*                          which gangs don't use their GPUs, and what follows
//	reason*                        why a gang waits, which is worked out only on request
package sched
