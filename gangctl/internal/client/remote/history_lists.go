package remote

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"caravan/gangctl/internal/report"
)

// askHistory asks about the chosen namespace, or about all that the user may read.
func askHistory[T any](ctx context.Context, c *Client, route string, query report.HistoryQuery) (T, error) {
	parameters, _ := c.scope()
	answer, err := get[T](ctx, c, route+parameters+"&"+query.Values().Encode(), nil)
	if errors.Is(err, ErrOldController) {
		err = fmt.Errorf("%w: its release keeps no history, or -controller or CARAVAN_ADDR is wrong", ErrOldController)
	}
	return answer, err
}

func (c *Client) warn(warnings []string) {
	for _, warning := range warnings {
		c.notify("Warning: " + warning)
	}
}

// History returns the runs that a query chooses, newest submission first, and fetches them page by page. An error is the last item.
func (c *Client) History(ctx context.Context, query report.HistoryQuery) iter.Seq2[report.Run, error] {
	return c.runs(ctx, report.RouteHistory, query)
}

// Workload is History with each run's bookings and jobspec.
func (c *Client) Workload(ctx context.Context, query report.HistoryQuery) iter.Seq2[report.Run, error] {
	return c.runs(ctx, report.RouteHistoryWorkload, query)
}

func (c *Client) runs(ctx context.Context, route string, first report.HistoryQuery) iter.Seq2[report.Run, error] {
	return func(yield func(report.Run, error) bool) {
		for query := first; ; {
			page, err := askHistory[report.RunPage](ctx, c, route, query)
			if err != nil {
				yield(report.Run{}, err)
				return
			}
			c.warn(page.Warnings)
			for _, run := range page.Runs {
				if !yield(run, nil) {
					return
				}
			}
			if query.After = page.Next; query.After == "" {
				return
			}
		}
	}
}

// Bill returns a whole bill, and tells the user its warnings.
func (c *Client) Bill(ctx context.Context, query report.HistoryQuery) (report.Bill, error) {
	bill, err := askHistory[report.Bill](ctx, c, report.RouteHistoryBill, query)
	c.warn(bill.Warnings)
	for err == nil && bill.Next != "" {
		// The period must not grow from page to page.
		query.Until, query.After = bill.Until, bill.Next
		var page report.Bill
		page, err = askHistory[report.Bill](ctx, c, report.RouteHistoryBill, query)
		bill.Lines, bill.Next = append(bill.Lines, page.Lines...), page.Next
	}
	return bill, err
}
