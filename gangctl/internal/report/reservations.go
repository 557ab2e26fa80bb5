package report

import (
	"time"

	"caravan/internal/reserve"
)

// The routes of advance reservations. RouteReservations lists them, and takes a new reserve.Reservation by POST. A
// zero start there means now, and a duration may stand for the end.
const (
	RouteReservations      = "/v1/reservations"
	RouteDeleteReservation = "/v1/reservation/delete"
)

// NewReservation is the request for one.
type NewReservation struct {
	reserve.Reservation
	Duration time.Duration `json:"duration_ns,omitempty"`
}

// Reservation is an advance reservation that hasn't ended.
type Reservation struct {
	reserve.Reservation
	// NextStart and NextEnd are its present time if it is Active, and otherwise its next.
	Active    bool      `json:"active"`
	NextStart time.Time `json:"next_start"`
	NextEnd   time.Time `json:"next_end"`
	// InTheWay counts the running jobs that it isn't for, and that no walltime ends before that time. JobsInTheWay
	// names those of them that the caller may read.
	InTheWay     int      `json:"in_the_way"`
	JobsInTheWay []string `json:"jobs_in_the_way,omitempty"`
	Warnings     []string `json:"warnings,omitempty"`
}
