package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// RerunRequest asks for a job to be submitted again, by the caller with this token and login name.
type RerunRequest struct {
	Token, Login string
	// Job has no ID if Run is set.
	Job        jobspec.Key
	Run        string
	OnlyFailed bool
}

// Rerunner does what "gangctl rerun" does. It is a client of Nomad and of this API, with only the caller's rights.
type Rerunner func(context.Context, RerunRequest) (report.Rerun, error)

func (s *Server) rerun(c *loop.Controller, r *http.Request) (any, error) {
	request := RerunRequest{
		Token: token(r), Login: r.Header.Get(report.LoginHeader), Job: keyOf(r), Run: r.URL.Query().Get("run"), OnlyFailed: r.URL.Query().Get("failed") == "true",
	}
	if (request.Job.ID == "") == (request.Run == "") {
		return nil, errorf(http.StatusBadRequest, "give either an id or a run")
	}
	if err := s.authorizer.mayChangeJobs(r, request.Job.Namespace); err != nil {
		return nil, err
	}
	if r.URL.Query().Has("submitted") {
		if _, err := s.job(c, r); err != nil {
			return nil, err
		}
	}
	answer, err := s.Rerun(r.Context(), request)
	switch {
	case err == nil:
		return answer, nil
	case r.Context().Err() != nil, errors.As(err, new(*url.Error)):
		// Nomad may have got the job.
		return nil, errorf(http.StatusBadGateway, "%v", err)
	}
	return nil, errorf(http.StatusConflict, "%v", err)
}
