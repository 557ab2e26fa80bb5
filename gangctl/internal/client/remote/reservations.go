package remote

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"caravan/gangctl/internal/report"
)

// Reservations lists the advance reservations.
func (c *Client) Reservations(ctx context.Context) ([]report.Reservation, error) {
	return get[[]report.Reservation](ctx, c, report.RouteReservations, nil)
}

// Reserve makes an advance reservation.
func (c *Client) Reserve(ctx context.Context, wanted report.NewReservation) (made report.Reservation, err error) {
	body, err := json.Marshal(wanted)
	if err == nil {
		err = c.call(ctx, http.MethodPost, report.RouteReservations, body, &made)
	}
	return made, err
}

// DeleteReservation ends an advance reservation.
func (c *Client) DeleteReservation(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodPost, report.RouteDeleteReservation+"?name="+url.QueryEscape(name), nil, new(struct{}))
}
