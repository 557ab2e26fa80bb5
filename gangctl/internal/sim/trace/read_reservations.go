package trace

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/sim/files"
	"caravan/internal/reserve"
)

// The columns of a file of reservations, beside colName and colQueue.
const (
	colStart         = "start"
	colDuration      = "duration"
	colWeekly        = "weekly"
	colReservedNodes = "nodes"
	colReservedGPUs  = "gpus"
	colGPUModel      = "gpu_model"
	colUsers         = "users"
	colAtStart       = "at_start"
	colDrain         = "drain"
)

// Moment is a time of a trace as a reservation has it.
func Moment(seconds float64) time.Time { return time.UnixMicro(int64(math.Ceil(seconds * 1e6))).UTC() }

// ReadReservations reads a file of advance reservations. One with neither a queue nor users is for maintenance.
func ReadReservations(path string) (all []reserve.Reservation, err error) {
	data, err := files.Read(path)
	if err != nil {
		return nil, err
	}
	l := layout{
		required: []string{colName, colStart, colDuration},
		optional: []string{colWeekly, colReservedNodes, colReservedGPUs, colGPUModel, colQueue, colUsers, colAtStart, colDrain},
		maxRows:  reserve.Most,
	}
	t, err := openTable(path, data, l)
	if err != nil {
		return nil, err
	}
	for _, column := range t.names {
		if column != "" && !slices.Contains(l.known(), column) {
			return nil, fmt.Errorf("%s: line %d: unknown column %.80q; the columns are %s", path, t.headerLine, column, strings.Join(l.known(), ", "))
		}
	}
	err = t.forEachRow(func(r *row) { all = append(all, r.reservation()) })
	return all, err
}

func (r *row) reservation() reserve.Reservation {
	const mostSeconds = 100 * 365 * 24 * 3600
	start := r.number(colStart, 0, mostSeconds)
	reservation := reserve.Reservation{
		Name: r.name(colName), Start: Moment(start), End: Moment(start + r.number(colDuration, 0, mostSeconds)),
		Nodes: r.listOfNames(colReservedNodes), GPUModel: r.text(colGPUModel), Queue: r.text(colQueue), Users: r.listOfNames(colUsers),
		AtStart: cmp.Or(r.text(colAtStart), reserve.Leave),
	}
	reservation.Maintenance = reservation.Queue == "" && len(reservation.Users) == 0
	if slices.EqualFunc(reservation.Nodes, []string{"all"}, strings.EqualFold) {
		reservation.Nodes, reservation.AllNodes = nil, true
	}
	if r.text(colReservedGPUs) != "" {
		reservation.GPUs = int(r.integer(colReservedGPUs, 0, math.MaxInt32))
	}
	if r.text(colDrain) != "" {
		reservation.Drain = new(time.Duration(r.number(colDrain, 0, mostSeconds) * float64(time.Second)))
	}
	reservation.Weekly = r.boolean(colWeekly)
	if err := reservation.Validate(); err != nil {
		r.fail(colName, "%v", err)
	}
	return reservation
}

// listOfNames is list, but also takes the commas of the command line.
func (r *row) listOfNames(column string) (names []string) {
	for name := range strings.FieldsFuncSeq(r.text(column), func(mark rune) bool { return mark == '|' || mark == ',' }) {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}
