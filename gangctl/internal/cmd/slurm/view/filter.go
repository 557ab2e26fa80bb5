package view

import "slices"

// Filter has the conditions that squeue, sacct and scancel share. Empty lists rule nothing out.
type Filter struct {
	Accounts, Partitions, QOS, Reservations []string
	// Nodes chooses the jobs that have any of them.
	Nodes []string
}

// Matches reports whether a job meets all conditions.
func (f *Filter) Matches(j Job) bool {
	return Allows(f.Accounts, j.Request.Account) && Allows(f.Partitions, j.Request.Partition) && Allows(f.QOS, j.QOS()) &&
		Allows(f.Reservations, j.Request.Reservation) &&
		(len(f.Nodes) == 0 || slices.ContainsFunc(j.Nodes, func(node string) bool { return slices.Contains(f.Nodes, node) }))
}
