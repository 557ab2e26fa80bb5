package httpapi

import (
	"context"
	"encoding/json"
	"net/http"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

func (s *Server) addTaskRoutes(mux *http.ServeMux) {
	mux.Handle("GET "+report.RouteTasks, s.onLeader(s.tasks))
	mux.Handle("POST "+report.RouteNextTask, s.onLeader(s.nextTask))
	mux.Handle("GET "+report.RouteControllers, s.onLeader(s.controllers))
	for path, change := range map[string]taskChange{
		report.RouteCancelTasks:  (*loop.Controller).CancelTasks,
		report.RoutePauseTasks:   (*loop.Controller).PauseTasks,
		report.RouteResumeTasks:  (*loop.Controller).ResumeTasks,
		report.RouteRequeueTasks: (*loop.Controller).RequeueTasks,
	} {
		mux.Handle("POST "+path, s.onLeader(s.changeTasks(change)))
	}
}

func (s *Server) tasks(c *loop.Controller, r *http.Request) (any, error) {
	// That checks the caller's rights, and waits for a state that shows the job.
	if _, err := s.job(c, r); err != nil {
		return nil, err
	}
	return tasksOf(c, r)
}

func tasksOf(c *loop.Controller, r *http.Request) (any, error) {
	current, err := c.State(r.Context())
	if err != nil {
		return nil, err
	}
	tasks := query.ArrayTasks(current, keyOf(r))
	if tasks == nil {
		return nil, errorf(http.StatusNotFound, "Nomad has no valid array %s", keyOf(r))
	}
	return tasks, nil
}

// A taskChange is a userChange for the tasks of an array that have some indexes.
type taskChange func(c *loop.Controller, ctx context.Context, key jobspec.Key, indexes []int, user string) error

// changeTasks takes the indexes from the body, since a long list doesn't fit a URL.
func (s *Server) changeTasks(change taskChange) route {
	return func(c *loop.Controller, r *http.Request) (any, error) {
		body, err := readBody(r)
		if err != nil {
			return nil, err
		}
		indexes, err := jobspec.ParseIndexes(string(body))
		if err != nil {
			return nil, errorf(http.StatusBadRequest, "read the indexes: %v", err)
		}
		_, err = s.changeJob(func(c *loop.Controller, ctx context.Context, key jobspec.Key, user string) error {
			return change(c, ctx, key, indexes, user)
		})(c, r)
		if err != nil {
			return nil, err
		}
		return tasksOf(c, r)
	}
}

func (s *Server) nextTask(c *loop.Controller, r *http.Request) (any, error) {
	m, err := s.callingMember(c, r)
	if err != nil {
		return nil, err
	}
	if m == nil {
		return nil, errorf(http.StatusForbidden, "permission denied: this needs the workload identity of a running member of an array with %s", jobspec.ReuseMembersKey)
	}
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	var done report.TaskDone
	if err := json.Unmarshal(body, &done); err != nil || done.Took < 0 {
		return nil, errorf(http.StatusBadRequest, "the request must be a JSON object with the task's index, and its time in took_ns")
	}
	return c.NextTask(r.Context(), m.job.Key, m.alloc.ID, done)
}

// controllers tells a submitter where the members of a job can ask for tasks.
func (s *Server) controllers(_ *loop.Controller, r *http.Request) (any, error) {
	if err := s.authorizer.mayReadJobs(r, keyOf(r).Namespace); err != nil {
		return nil, err
	}
	return s.Controllers(r.Context()), nil
}
