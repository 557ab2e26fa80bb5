package report

import "strings"

// Move is a job that a plan would move.
type Move struct {
	Job string `json:"job"`
	// From and To have a place for each member.
	From []Place `json:"from"`
	To   []Place `json:"to"`
}

// FormerReplica is a derived job that ran a member of a service, until another took over.
type FormerReplica struct {
	Job  string `json:"job"`
	Rank int    `json:"rank"`
}

// Place is where a member runs, or would.
type Place struct {
	Node string  `json:"node"`
	GPUs []Share `json:"gpus"`
}

// MakesRoomBy says what a plan would do to other jobs, as in "preempt a and move b, c".
func (p Plan) MakesRoomBy() string {
	var parts, moved []string
	// No job takes idle room and preempts as well.
	if len(p.Idle) > 0 {
		parts = append(parts, "have "+strings.Join(p.Idle, ", ")+" stopped as idle")
	} else if len(p.Preempts) > 0 {
		parts = append(parts, "preempt "+strings.Join(p.Preempts, ", "))
	}
	for _, move := range p.Moves {
		moved = append(moved, move.Job)
	}
	if len(moved) > 0 {
		parts = append(parts, "move "+strings.Join(moved, ", "))
	}
	return strings.Join(parts, " and ")
}
