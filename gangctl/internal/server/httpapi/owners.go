package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

const stopsJobs = "submit-job or deregister-job in the job's namespace"

func (s *Server) addOwnerRoutes(mux *http.ServeMux) {
	for path, route := range map[string]route{
		report.RouteIdentity:       s.identity,
		report.RouteRerun:          s.rerun,
		report.RouteCancel:         s.cancel,
		report.RouteAnnounceCancel: s.announceCancel,
		report.RouteAnnounceScale:  s.announceScale,
		report.RoutePause:          s.changeJob((*loop.Controller).Pause),
		report.RouteResume:         s.changeJob((*loop.Controller).Resume),
		report.RouteRequeue:        s.changeJob((*loop.Controller).Requeue),
	} {
		mux.Handle("POST "+path, s.onLeader(route))
	}
}

// caller returns who has made a request, and has the controller remember their token. A callingMember counts
// as its job's owner. Any other workload is nobody, and so without ACLs is a caller who gives no login name.
func (s *Server) caller(c *loop.Controller, r *http.Request) (report.Identity, error) {
	m, err := s.callingMember(c, r)
	if err != nil {
		return report.Identity{}, err
	}
	current, err := c.State(r.Context())
	switch login := r.Header.Get(report.LoginHeader); {
	case err != nil:
		return report.Identity{}, err
	case m != nil && m.owner != "":
		return report.Identity{User: m.owner, Unverified: !current.Directory.ACLs}, nil
	case !current.Directory.ACLs && jobspec.IsUserName(login):
		return report.Identity{User: login, Unverified: true}, nil
	case !current.Directory.ACLs:
		return report.Identity{Unverified: true}, nil
	case token(r) == "":
		return report.Identity{User: nomad.AnonymousAccessor}, nil
	}
	var identity nomad.Identity
	err = s.inCallersName(r, func(ctx context.Context, client *nomad.Client) (err error) {
		identity, err = client.Identity(ctx)
		return err
	})
	if errors.Is(err, nomad.ErrUnknownToken) {
		return report.Identity{}, errUnknownToken
	}
	if err != nil {
		return report.Identity{}, err
	}
	owner, err := c.Identify(r.Context(), identity)
	return report.Identity{User: owner.User, Accessor: identity.Accessor}, err
}

// inCallersName makes calls to Nomad with the caller's token.
func (s *Server) inCallersName(r *http.Request, calls func(context.Context, *nomad.Client) error) error {
	return s.withConnection(r, s.authorizer.connections, calls)
}

// withConnection is inCallersName with one of some connections.
func (s *Server) withConnection(r *http.Request, connections *semaphore.Weighted, calls func(context.Context, *nomad.Client) error) error {
	if err := connections.Acquire(r.Context(), 1); err != nil {
		return err
	}
	defer connections.Release(1)
	return calls(r.Context(), nomad.NewWithToken(s.Anonymous, token(r)))
}

func (s *Server) identity(c *loop.Controller, r *http.Request) (any, error) {
	return s.caller(c, r)
}

// A userChange is a method of the controller that changes a job in a user's name.
type userChange func(c *loop.Controller, ctx context.Context, key jobspec.Key, user string) error

// changeJob returns the route that makes a change to a job, for a caller who may submit jobs in its namespace.
func (s *Server) changeJob(change userChange) route {
	return func(c *loop.Controller, r *http.Request) (any, error) {
		key := keyOf(r)
		if err := s.mayChangeJob(c, r, key); err != nil {
			return nil, err
		}
		if _, err := s.job(c, r); err != nil {
			return nil, err
		}
		caller, err := s.caller(c, r)
		if err == nil {
			err = change(c, r.Context(), key, caller.User)
		}
		if err != nil {
			return nil, err
		}
		return s.reportJob(c, r)
	}
}

// checkCancel fails unless the job is known, and the caller may read and stop it.
func (s *Server) checkCancel(c *loop.Controller, r *http.Request) error {
	if _, err := s.job(c, r); err != nil {
		return err
	}
	if own, err := s.isOwnJob(c, r, keyOf(r)); own || err != nil {
		return err
	}
	err := s.inCallersName(r, func(ctx context.Context, client *nomad.Client) error { return client.MayStop(ctx, keyOf(r).Namespace) })
	return explainDenial(err, stopsJobs)
}

// announce waits only briefly, since a job must be stopped or scaled even if its record can't be written.
func (s *Server) announce(c *loop.Controller, r *http.Request, change userChange) error {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	caller, err := s.caller(c, r.WithContext(ctx))
	if err != nil || caller.User == "" {
		return err
	}
	return change(c, ctx, keyOf(r), caller.User)
}

// cancelFor returns the announcement of a cancel, with any cause that the request gives.
func cancelFor(r *http.Request) userChange {
	return func(c *loop.Controller, ctx context.Context, key jobspec.Key, user string) error {
		return c.AnnounceCancel(ctx, key, user, r.URL.Query().Get("cause"))
	}
}

func (s *Server) announceCancel(c *loop.Controller, r *http.Request) (any, error) {
	if err := s.checkCancel(c, r); err != nil {
		return nil, err
	}
	return struct{}{}, s.announce(c, r, cancelFor(r))
}

func (s *Server) announceScale(c *loop.Controller, r *http.Request) (any, error) {
	if _, err := s.job(c, r); err != nil {
		return nil, err
	}
	err := s.inCallersName(r, func(ctx context.Context, client *nomad.Client) error { return client.MayScale(ctx, keyOf(r).Namespace) })
	if err != nil {
		return nil, explainDenial(err, "submit-job or scale-job in the job's namespace")
	}
	return struct{}{}, s.announce(c, r, (*loop.Controller).AnnounceScale)
}

func (s *Server) cancel(c *loop.Controller, r *http.Request) (any, error) {
	if err := s.checkCancel(c, r); err != nil {
		return nil, err
	}
	errRecord := s.announce(c, r, cancelFor(r))
	own, err := s.isOwnJob(c, r, keyOf(r))
	if own {
		err = c.Cancel(r.Context(), keyOf(r))
	} else if err == nil {
		err = s.inCallersName(r, func(ctx context.Context, client *nomad.Client) error { return client.Cancel(ctx, keyOf(r)) })
	}
	if err != nil {
		return nil, explainDenial(err, stopsJobs)
	}
	answer, err := s.reportJob(c, r)
	if job, found := answer.(*report.Job); found && errRecord != nil {
		job.Warnings = append(job.Warnings, "who cancelled the job could not be recorded: "+errRecord.Error())
	}
	return answer, err
}
