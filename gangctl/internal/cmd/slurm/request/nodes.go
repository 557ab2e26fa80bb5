package request

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// plainNodeName has nothing that Nomad would interpolate or split in a constraint.
var plainNodeName = regexp.MustCompile(`^[\w.:@+-]+$`)

// checkNodeNames refuses a name in --nodelist or --exclude that no node has, if the token may list the nodes.
func (r *Request) checkNodeNames(ctx context.Context) error {
	o := r.options
	if o.NodeList == nil && o.Exclude == nil {
		return nil
	}
	nodes, _, err := r.Client.Nomad.API().Nodes().List(new(api.QueryOptions).WithContext(ctx))
	if err != nil && nomad.HTTPStatus(err) != http.StatusForbidden {
		return fmt.Errorf("list the nodes: %w", err)
	}
	known := map[string]bool{}
	for _, node := range nodes {
		known[node.Name] = true
	}
	check := func(option string, hosts []string) error {
		for _, host := range hosts {
			if !plainNodeName.MatchString(host) || err == nil && !known[host] {
				return refusal{"Invalid node name specified", o.Errorf(option, "there is no node %.80q; sinfo -N lists them", host)}
			}
		}
		return nil
	}
	return errors.Join(check("nodelist", o.NodeList), check("exclude", o.Exclude))
}

// findReservation keeps a job to the nodes of its reservation, and from starting before it. The scheduler gives the
// reserved room to those that it is for, whether they name it or not.
func (r *Request) findReservation(ctx context.Context) error {
	o := r.options
	if o.Reservation == "" {
		return nil
	}
	const invalid = "Requested reservation is invalid"
	all, err := r.Client.Reservations(ctx)
	if err != nil {
		return fmt.Errorf("list the reservations: %w", err)
	}
	i := slices.IndexFunc(all, func(other report.Reservation) bool { return other.Name == o.Reservation })
	if i < 0 {
		return refusal{invalid, o.Errorf("reservation", "there is none of that name; gangctl reserve lists them")}
	}
	found := all[i]
	caller, err := r.Client.Caller(ctx)
	if err != nil {
		return err
	}
	forCaller := slices.ContainsFunc(caller, func(name string) bool { return slices.Contains(found.Users, name) })
	if !forCaller && found.Queue == "" {
		return refusal{"Access denied to requested reservation", o.Errorf("reservation", "it is for others")}
	}
	if !forCaller && r.standing.Queue == "" {
		r.standing.Queue = found.Queue
	} else if !forCaller && !r.isInQueue(ctx, found.Queue) {
		return refusal{"Access denied to requested reservation", o.Errorf("reservation", "it is for the queue %q, and the job is in %q", found.Queue, r.standing.Queue)}
	}
	if r.reservedNodes = found.Nodes; found.GPUs > 0 {
		r.reservedNodes = slices.Sorted(maps.Keys(found.Picked))
	}
	if needed := len(r.layout.nodes); r.reservedNodes != nil && needed > len(r.reservedNodes) {
		return unavailable("the job needs %d nodes, and the reservation %q has %d", needed, found.Name, len(r.reservedNodes))
	}
	if !found.Weekly && !r.begin.Before(found.NextEnd) {
		return refusal{invalid, o.Errorf("reservation", "it ends before the time of --begin")}
	}
	if !found.Active && r.begin.Before(found.NextStart) {
		r.begin, r.reservationStart = found.NextStart.Truncate(time.Second), found.NextStart.Unix()
	}
	return nil
}

// isInQueue reports whether the job's queue is known to be another, or below it.
func (r *Request) isInQueue(ctx context.Context, ancestor string) bool {
	queues, _ := r.Client.Queues(ctx) // Without them only the queue itself counts.
	parents := map[string]string{}
	for _, q := range queues {
		parents[q.Name] = q.Parent
	}
	queue := r.standing.Queue
	for queue != "" && queue != ancestor {
		queue = parents[queue]
	}
	return queue == ancestor
}
