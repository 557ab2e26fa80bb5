package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/report"
)

func (s *Server) historyRunUse(r *http.Request) (any, error) {
	query, name, err := s.runQuery(r)
	if err != nil {
		return nil, err
	}
	return askHistory(s, r, "the history has no job "+name, func(ctx context.Context, store *history.Store) ([]report.UsePoint, error) {
		return store.RunUse(ctx, query)
	})
}

func (s *Server) historySeries(r *http.Request) (any, error) {
	query, readable, err := s.historyQuery(r, true, 1)
	if err != nil {
		return nil, err
	}
	if query.By = cmp.Or(query.By, report.ByUser); query.Since.IsZero() || query.By != report.ByUser && query.By != report.ByQueue {
		return nil, errorf(http.StatusBadRequest, "a series needs a since, and is by user or by queue")
	}
	return askHistory(s, r, "", func(ctx context.Context, store *history.Store) (report.UseSeries, error) {
		return store.Series(ctx, readable, query, time.Now())
	})
}

func (s *Server) historyTimeline(r *http.Request) (any, error) {
	values := r.URL.Query()
	nodes := values["node"]
	values.Del("node")
	r = r.Clone(r.Context())
	r.URL.RawQuery = values.Encode()
	query, readable, err := s.historyQuery(r, true, 1)
	if err != nil {
		return nil, err
	}
	if cmp.Or(query.Until, time.Now()).Sub(query.Since) > report.LongestTimeline {
		return nil, errorf(http.StatusBadRequest, "a timeline needs a since, and a period of at most %.0f days", report.LongestTimeline.Hours()/24)
	}
	return askHistory(s, r, "", func(ctx context.Context, store *history.Store) (report.Timeline, error) {
		return store.Timeline(ctx, readable, nodes, query, time.Now())
	})
}
