package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// checkWalltime tells a submitter whether the job's queue allows its walltime. Unlike a plan it asks for no
// decision, so every submission can afford it.
func (s *Server) checkWalltime(c *loop.Controller, r *http.Request) (any, error) {
	values, namespace := r.URL.Query(), keyOf(r).Namespace
	walltime, err := time.ParseDuration(cmp.Or(values.Get("walltime"), "0"))
	if err != nil || walltime < 0 {
		return nil, errorf(http.StatusBadRequest, "walltime must be a length of time such as 90m, or 0 for none")
	}
	current, err := c.State(r.Context())
	if err != nil {
		return nil, err
	}
	var answer report.WalltimeCheck
	if queue, errQueue := current.QueueFor(namespace, values.Get("queue"), 0); errQueue == nil {
		if refusal := snapshot.CheckWalltime(&current.Config.Sched, queue, walltime, values.Get("service") == "true"); refusal != nil {
			answer.Refusal = refusal.Error()
		}
	}
	return answer, s.authorizer.mayReadJobs(r, namespace)
}

// updateAsCaller asks Nomad whether the caller is an operator only if the update needs one.
func (s *Server) updateAsCaller(r *http.Request, update report.Update) userChange {
	return func(c *loop.Controller, ctx context.Context, key jobspec.Key, user string) error {
		refusal := c.Update(ctx, key, update, user)
		if !errors.Is(refusal, loop.ErrNeedsOperator) {
			return refusal
		}
		switch err := s.requireOperator(r); {
		case isDenied(err):
			return errorf(http.StatusForbidden, "%v, with a Nomad token that has %s", refusal, operates)
		case err != nil:
			return err
		}
		return c.UpdateAsOperator(ctx, key, update, user)
	}
}
