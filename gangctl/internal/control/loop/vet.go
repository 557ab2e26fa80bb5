package loop

import (
	"context"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/pin"
	"caravan/internal/sched"
)

// vetDelay is how long a gang has a reservation before Nomad is asked about it. Most have started by then.
const vetDelay = 5 * time.Second

// vet asks Nomad about the gangs that others are to be stopped for, or to wait for. It returns the
// stops that may be carried out. Those from the first refused preemptor on are left to the next
// decision, since each plan may count on the victims of those before it.
func (c *Controller) vet(ctx context.Context) []sched.Stop {
	victims := map[string][]*gang{}
	for _, stop := range c.decision.Stops {
		victims[stop.For] = append(victims[stop.For], c.snapshot.gangs[stop.Gang])
	}
	var tasks []task
	passed := make([]bool, len(c.decision.Reservations))
	for i, r := range c.decision.Reservations {
		g := c.snapshot.gangs[r.Gang]
		// A victim that shrinks for several gangs names only one of them.
		preempts := len(victims[r.Gang]) > 0 || slices.Contains(c.decision.Promised, r.Gang) && !slices.Contains(c.snapshot.Promised, r.Gang)
		switch {
		case preempts && (g.trouble != nil || slices.ContainsFunc(victims[r.Gang], func(v *gang) bool { return v.trouble != nil })):
		case preempts:
			tasks = append(tasks, c.vetPreemptor(g, r.Members, victims[r.Gang], &passed[i]))
		case !slices.Contains(c.decision.Promised, r.Gang) && g.trouble == nil && c.dueForVetting(g):
			passed[i], tasks = true, append(tasks, c.vetReservation(g, r.Members))
		default:
			passed[i] = true
		}
	}
	c.work(ctx, tasks)
	for i, r := range c.decision.Reservations {
		passed[i] = passed[i] && c.snapshot.gangs[r.Gang].held()
	}
	if slices.ContainsFunc(tasks, func(t task) bool { return !t.gang.notes().vetted }) {
		c.wakeAt(time.Now())
	}
	var deferred []sched.Reservation
	if first := slices.Index(passed, false); first >= 0 {
		deferred = c.decision.Reservations[first:]
	}
	isDeferred := func(id string) bool {
		return slices.ContainsFunc(deferred, func(r sched.Reservation) bool { return r.Gang == id })
	}
	c.decision.Promised = slices.DeleteFunc(c.decision.Promised, func(id string) bool {
		refused := slices.ContainsFunc(tasks, func(t task) bool { return t.gang == c.snapshot.gangs[id] && !t.gang.notes().vetted })
		return refused || isDeferred(id) && !slices.Contains(c.snapshot.Promised, id)
	})
	return slices.DeleteFunc(slices.Clone(c.decision.Stops), func(stop sched.Stop) bool { return isDeferred(stop.For) })
}

func (c *Controller) dueForVetting(g *gang) bool {
	notes := g.notes()
	if notes.vetAt.IsZero() {
		notes.vetAt = time.Now().Add(vetDelay)
	}
	if time.Now().Before(notes.vetAt) {
		c.wakeAt(notes.vetAt)
		return false
	}
	return !notes.vetted
}

func (c *Controller) vetPreemptor(g *gang, members []sched.Member, victims []*gang, passed *bool) task {
	held := &freed{}
	for _, v := range victims {
		held.quota = held.quota || v.key.Namespace == g.key.Namespace
		held.volumes = append(held.volumes, slices.DeleteFunc(v.volumes(), func(source string) bool { return !slices.Contains(g.volumes(), source) })...)
	}
	q := c.inquireAhead(g, members, held)
	return task{g, func(ctx context.Context) (err error) {
		*passed, err = q.accepts(ctx)
		if g.noteVetting(*passed); err != nil {
			return fmt.Errorf("nobody is preempted for its %d members until Nomad accepts it: %w", len(members), err)
		}
		return nil
	}}
}

// vetReservation takes any holder of a volume or a quota to end in time.
func (c *Controller) vetReservation(g *gang, members []sched.Member) task {
	q := c.inquireAhead(g, members, &freed{volumes: g.volumes(), quota: true})
	return task{g, func(ctx context.Context) error {
		err := q.tryRegister(ctx)
		passed := err == nil
		if passed && g.description.demand.NeedsNomadPlan {
			passed, err = q.places(ctx)
		}
		if g.noteVetting(passed); err != nil {
			return fmt.Errorf("no room is reserved for its %d members until Nomad accepts it: %w", len(members), err)
		}
		return nil
	}}
}

func (g *gang) noteVetting(passed bool) {
	notes := g.notes()
	notes.vetted, notes.vetAt = passed, time.Now()
	if passed {
		g.backoff = 0
	}
}

// inquireAhead prepares an inquiry about members whose room isn't free yet.
func (c *Controller) inquireAhead(g *gang, members []sched.Member, held *freed) *inquiry {
	choice := pin.Choice{Nodes: c.cluster.Sched, Members: members, SliceMilli: g.description.demand.SliceMilli, Room: map[int]sched.NodeRoom{}}
	for _, m := range members {
		choice.Room[m.Node] = sched.RoomLeft(&c.cluster.Sched[m.Node], nil)
	}
	plans := c.stagePlans(g, pin.Plan(choice), members)
	return &inquiry{Controller: c, gang: g, plan: plans[len(plans)-1], members: members, freed: held}
}

// volumes returns the sources of the job's volumes.
func (g *gang) volumes() []string {
	var sources []string
	for _, group := range g.Spec().Groups {
		for _, request := range group.Source.Volumes {
			sources = append(sources, request.Source)
		}
	}
	return sources
}
