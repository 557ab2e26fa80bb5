package httpapi

import (
	"net/http"
	"time"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/report"
	"caravan/internal/reserve"
)

func (s *Server) addReservationRoutes(mux *http.ServeMux) {
	mux.Handle("GET "+report.RouteReservations, s.onLeader(s.reservations))
	mux.Handle("POST "+report.RouteReservations, s.onLeader(s.reserve))
	mux.Handle("POST "+report.RouteDeleteReservation, s.onLeader(s.deleteReservation))
}

// reservations answers operators, and anyone who may read jobs in some namespace, since those jobs wait for them.
func (s *Server) reservations(c *loop.Controller, r *http.Request) (any, error) {
	readable, err := s.authorizer.readableNamespaces(r)
	if err != nil {
		return nil, err
	}
	if len(readable) == 0 && s.requireOperator(r) != nil {
		return nil, denialError(readsSomeJobs)
	}
	current, err := c.Reservations(r.Context())
	if err != nil {
		return nil, err
	}
	return query.Reservations(current, readable.has), nil
}

func (s *Server) reserve(c *loop.Controller, r *http.Request) (any, error) {
	if err := s.requireOperator(r); err != nil {
		return nil, err
	}
	wanted, err := readReservation(r, time.Now())
	if err != nil {
		return nil, err
	}
	readable, err := s.authorizer.readableNamespaces(r)
	if err != nil {
		return nil, err
	}
	caller, err := s.caller(c, r)
	if err != nil {
		return nil, err
	}
	wanted.CreatedBy = caller.User
	current, err := c.Reserve(r.Context(), wanted)
	if err != nil {
		return nil, err
	}
	for _, made := range query.Reservations(current, readable.has) {
		if made.Name == wanted.Name {
			return made, nil
		}
	}
	// It has ended already.
	return report.Reservation{Reservation: wanted, NextStart: wanted.Start, NextEnd: wanted.End}, nil
}

func readReservation(r *http.Request, now time.Time) (reserve.Reservation, error) {
	// clockSkew is how far a start may be in the past, by the caller's clock being behind or its request slow.
	const clockSkew = 5 * time.Minute
	request := report.NewReservation{Reservation: reserve.Reservation{AtStart: reserve.Leave}}
	if err := readJSON(r, &request); err != nil {
		return reserve.Reservation{}, errorf(http.StatusBadRequest, "read the reservation: %v", err)
	}
	wanted := request.Reservation
	if wanted.Start.IsZero() {
		wanted.Start = now.Truncate(time.Second)
	}
	switch {
	case wanted.End.IsZero() == (request.Duration == 0):
		return wanted, errorf(http.StatusBadRequest, "give either an end or a duration above 0")
	case !wanted.Weekly && now.Sub(wanted.Start) > clockSkew:
		return wanted, errorf(http.StatusBadRequest, "its start, %s, is in the past: give a later one, or now", wanted.Start.Format(time.RFC3339))
	case wanted.End.IsZero():
		wanted.End = wanted.Start.Add(request.Duration)
	}
	return wanted, nil
}

func (s *Server) deleteReservation(c *loop.Controller, r *http.Request) (any, error) {
	if err := s.requireOperator(r); err != nil {
		return nil, err
	}
	caller, err := s.caller(c, r)
	if err != nil {
		return nil, err
	}
	return struct{}{}, c.DeleteReservation(r.Context(), r.URL.Query().Get("name"), caller.User)
}
