package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/report/sheet"
)

// History is what the routes of the history need.
type History struct {
	// Store is nil if this controller keeps no history, and WhyOff then says why.
	Store  *history.Store
	WhyOff string
	Prices func() history.Prices
	// QueuesBelow returns the queues below one, at any depth.
	QueuesBelow func(queue string) []string
	// Gaps returns a sentence for each cause by which the store may lack jobs.
	Gaps func(context.Context) []string
}

// databaseTimeout leaves time to tell the caller that it was the database that didn't answer.
const databaseTimeout = report.RequestTimeout - 2*time.Second

// workloadPage is small, since each run comes with its jobspec.
const workloadPage = 200

var errLags = errors.New("the latest entries have yet to reach the history's database")

func (s *Server) addHistoryRoutes(mux *http.ServeMux) {
	for path, serve := range map[string]func(*http.Request) (any, error){
		report.RouteHistory:         s.historyList((*history.Store).List, report.ListPage),
		report.RouteHistoryWorkload: s.historyList((*history.Store).Workload, workloadPage),
		report.RouteHistoryBill:     s.historyBill,
		report.RouteHistoryBillCSV:  s.historyBillCSV,
		report.RouteHistoryRunUse:   s.historyRunUse,
		report.RouteHistorySeries:   s.historySeries,
		report.RouteHistoryTimeline: s.historyTimeline,
		report.RouteHistoryJobspec:  s.historyJobspec,
		report.RouteHistoryOutput:   s.historyOutput,
	} {
		// Only the leader's database is sure to be the one that is written.
		mux.Handle("GET "+path, s.onLeader(func(_ *loop.Controller, r *http.Request) (any, error) { return serve(r) }))
	}
	mux.Handle("GET "+report.RouteHistoryJob, s.onLeader(s.historyJob))
}

// askHistory calls the store, and gives its errors their statuses. Missing is the text of a 404.
func askHistory[T any](s *Server, r *http.Request, missing string, ask func(context.Context, *history.Store) (T, error)) (answer T, err error) {
	if s.History.Store == nil {
		return answer, errorf(report.StatusNoHistory, "%s, since %s", report.HistoryIsOff, s.History.WhyOff)
	}
	ctx, cancel := context.WithTimeout(r.Context(), databaseTimeout)
	defer cancel()
	switch answer, err = ask(ctx, s.History.Store); {
	case err == nil:
	case errors.Is(err, history.ErrNotFound):
		err = errorf(http.StatusNotFound, "%s", missing)
	case errors.Is(err, errLags):
		err = errorf(report.StatusNoHistory, "%v", err)
	case errors.Is(err, history.ErrBadCursor):
		err = errorf(http.StatusBadRequest, "%v", err)
	case ctx.Err() != nil:
		err = errorf(report.StatusNoHistory, "the history's database did not answer within %s", databaseTimeout)
	default:
		err = errorf(report.StatusNoHistory, "the history's database fails: %v", err)
	}
	return answer, err
}

// historyScope is scope with the namespaces that Nomad no longer has. Nomad judges a token by a namespace's
// name, whether or not that exists.
func (s *Server) historyScope(r *http.Request) (namespaces, error) {
	asked, readable, errLive := s.scope(r)
	if asked != api.AllNamespacesNamespace || errLive != nil && !isDenied(errLive) {
		return readable, errLive
	}
	stored, err := askHistory(s, r, "", func(ctx context.Context, store *history.Store) ([]string, error) { return store.Namespaces(ctx) })
	if err != nil {
		return nil, cmp.Or(errLive, err)
	}
	others, err := s.authorizer.readableAmong(r, slices.DeleteFunc(stored, readable.has))
	if readable = slices.Sorted(slices.Values(slices.Concat(readable, others))); len(readable) == 0 {
		return nil, cmp.Or(err, errLive)
	}
	return readable, err
}

// historyQuery reads a request for a list or a bill. The page's size is at most most, which is also its default.
func (s *Server) historyQuery(r *http.Request, isBill bool, most int) (report.HistoryQuery, namespaces, error) {
	query, err := report.ParseHistoryQuery(r.URL.Query())
	if err == nil && (isBill && (len(query.States) > 0 || query.Search != "") || !isBill && query.By != "") {
		err = errors.New("state and search are only for lists, and by only for bills")
	}
	if err != nil {
		return query, nil, errorf(http.StatusBadRequest, "%v", err)
	}
	query.Limit = min(cmp.Or(query.Limit, most), most)
	if query.Queue != "" {
		query.QueuesBelow = s.History.QueuesBelow(query.Queue)
	}
	readable, err := s.historyScope(r)
	return query, readable, err
}

// runLister is one of the store's methods that give a page of runs.
type runLister func(*history.Store, context.Context, []string, report.HistoryQuery, time.Time) (report.RunPage, error)

func (s *Server) historyList(list runLister, pageSize int) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		query, readable, err := s.historyQuery(r, false, pageSize)
		if err != nil {
			return nil, err
		}
		page, err := askHistory(s, r, "", func(ctx context.Context, store *history.Store) (report.RunPage, error) {
			return list(store, ctx, readable, query, time.Now())
		})
		if err == nil && query.After == "" {
			page.Warnings = s.History.Gaps(r.Context())
		}
		return page, err
	}
}

func (s *Server) historyBill(r *http.Request) (any, error) { return s.bill(r) }

// historyBillCSV refuses a bill of several pages, since a file that lacks lines would look whole.
func (s *Server) historyBillCSV(r *http.Request) (any, error) {
	bill, err := s.bill(r)
	if err != nil {
		return nil, err
	}
	if bill.Next != "" {
		return nil, errorf(http.StatusBadRequest, "the bill has over %d lines: choose a shorter period, or use gangctl usage -csv", len(bill.Lines))
	}
	var file bytes.Buffer
	err = sheet.WriteBill(&file, bill)
	return csvFile(file.Bytes()), err
}

func (s *Server) bill(r *http.Request) (report.Bill, error) {
	query, readable, err := s.historyQuery(r, true, report.MaxHistoryPage)
	if err != nil {
		return report.Bill{}, err
	}
	query.By = cmp.Or(query.By, report.ByUser)
	bill, err := askHistory(s, r, "", func(ctx context.Context, store *history.Store) (report.Bill, error) {
		return store.Bill(ctx, readable, query, s.History.Prices(), time.Now())
	})
	if err == nil && query.After == "" {
		bill.Warnings = append(bill.Warnings, s.History.Gaps(r.Context())...)
	}
	return bill, err
}

// runQuery reads a request about one run, and checks that the caller may read jobs in its namespace. Name is for messages.
func (s *Server) runQuery(r *http.Request) (query report.RunQuery, name string, err error) {
	values := r.URL.Query()
	query = report.RunQuery{Namespace: keyOf(r).Namespace, Run: values.Get("run"), ID: values.Get("id"), Name: values.Get("name"), User: values.Get("user"), Alloc: values.Get("alloc")}
	if values.Has("index") {
		index, err := strconv.Atoi(values.Get("index"))
		if query.Index = &index; err != nil || query.Run == "" {
			return query, "", errorf(http.StatusBadRequest, "index must be a number, and needs a run")
		}
	}
	name = cmp.Or(query.Run, query.ID, query.Name)
	if name == "" || query.Namespace == api.AllNamespacesNamespace {
		return query, "", errorf(http.StatusBadRequest, "give one namespace, and a run, an id or a name")
	}
	return query, fmt.Sprintf("%q in the namespace %q", name, query.Namespace), s.authorizer.mayReadJobs(r, query.Namespace)
}

// historyJob doesn't say which job is the newest of a name, nor that there is none, while entries wait that could
// say otherwise.
func (s *Server) historyJob(c *loop.Controller, r *http.Request) (any, error) {
	const patience = 2 * time.Second
	query, name, err := s.runQuery(r)
	if isDenied(err) && query.Run == "" && query.Name == "" {
		err = s.mayReadJob(c, r, keyOf(r))
	}
	if err != nil {
		return nil, err
	}
	lags := s.History.Store != nil && c.Journal() != nil && !c.Journal().Flush(r.Context(), patience)
	return askHistory(s, r, "the history has no job "+name, func(ctx context.Context, store *history.Store) (report.Run, error) {
		run, err := store.Run(ctx, query, time.Now())
		if lags && (err == nil && query.Name != "" || errors.Is(err, history.ErrNotFound)) {
			err = errLags
		}
		return run, err
	})
}

func (s *Server) historyJobspec(r *http.Request) (any, error) {
	query, name, err := s.runQuery(r)
	if err != nil {
		return nil, err
	}
	return askHistory(s, r, "the history has no jobspec of "+name, func(ctx context.Context, store *history.Store) (encoded, error) {
		return store.Jobspec(ctx, query)
	})
}

func (s *Server) historyOutput(r *http.Request) (any, error) {
	query, name, err := s.runQuery(r)
	if err == nil {
		err = s.authorizer.mayReadLogs(r, query.Namespace)
	}
	if err != nil {
		return nil, err
	}
	return askHistory(s, r, "the history has no job "+name, func(ctx context.Context, store *history.Store) ([]report.Output, error) {
		return store.Output(ctx, query)
	})
}
