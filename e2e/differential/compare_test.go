// Package differential_test runs the same jobspecs with and without the hold, does the same to
// each, and compares what their commands saw. Plain Nomad says what is right.
package differential_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

// The ways in which a jobspec is run.
const (
	plain       = "plain"
	gang        = "gang"
	independent = "independent"
)

// quiet is how long nothing more may happen at a story's end. It is many times the restart_delay.
const quiet = 3 * time.Second

const (
	quickUpdate   = "update {\nmax_parallel = 1\nmin_healthy_time = \"1s\"\n}"
	stickyDisk    = "ephemeral_disk { sticky = true }\n"
	migratingDisk = "ephemeral_disk {\nsticky = true\nmigrate = true\n}\n"
	// quickReschedule has the shortest delay that Nomad allows.
	quickReschedule = "reschedule {\ndelay = \"5s\"\ndelay_function = \"constant\"\nunlimited = true\n}\n"
)

var (
	// A job that isn't about nodes keeps to one, since nothing says where its replacement goes.
	batch          = probe.Job{Node: "node-1"}
	service        = probe.Job{Type: "service", Node: "node-1", InJob: quickUpdate}
	roamingService = probe.Job{Type: "service", InJob: quickUpdate}
)

// scenario is a jobspec, what is done to it, and what must come of that.
type scenario struct {
	job   probe.Job
	group probe.Group
	// prepare runs before the job is submitted, act once its commands have started, and check once
	// their stories are complete. Each may be nil.
	prepare, act, check func(*run)
	// story is what each member sees, with or without the hold.
	story []string
	// heldStory takes its place with the hold, and arrayStory for independent members alone, where the
	// jobspec reference states a difference.
	heldStory, arrayStory []string
	// mostDown, if set, is the most members that are without a command at any time.
	mostDown int
}

// run is a scenario's job in one of the ways.
type run struct {
	*probe.Probe
	t   testing.TB
	c   *harness.Cluster
	way string
	// first has the first start of each member.
	first []probe.Start
}

func startCluster(t *testing.T, serverConfig string) *harness.Cluster {
	t.Parallel()
	return harness.Start(t, harness.Options{
		Nodes: harness.Nodes(2, 1), ServerConfig: serverConfig, Controller: harness.ControllerSpec{Config: `restart_delay = "200ms"`},
	})
}

// compare starts all scenarios in each way, calls meanwhile if it is set, and lets each go on to
// its end. A scenario of several members doesn't run as a gang, whose members stop together.
func compare(c *harness.Cluster, driver string, scenarios map[string]scenario, meanwhile func(map[string]*run)) {
	runs, tests := map[string]*run{}, map[string]harness.Subtest{}
	for name, s := range scenarios {
		for _, way := range []string{plain, gang, independent} {
			if way == gang && s.group.Count > 1 {
				continue
			}
			r := s.submit(c, strings.ReplaceAll(name, " ", "-")+"-"+way, way, driver)
			runs[name+"/"+way] = r
			tests[name+"/"+way] = func(t *testing.T, c *harness.Cluster) {
				s.finish(&run{Probe: r.For(c), t: t, c: c, way: way, first: r.first})
			}
		}
	}
	for _, r := range runs {
		r.first = r.WaitStarts(max(1, r.Groups[0].Count))
		r.WaitReported(r.first...)
		if r.Type == "service" && r.way != gang {
			r.waitDeployed()
		}
	}
	if meanwhile != nil {
		meanwhile(runs)
	}
	c.Together(tests)
}

func (s scenario) submit(c *harness.Cluster, id, way, driver string) *run {
	job := s.job
	s.group.Driver = driver
	job.ID, job.Plain, job.Groups, job.Meta = id, way == plain, []probe.Group{s.group}, map[string]string{"gang_mode": way}
	maps.Copy(job.Meta, s.job.Meta)
	r := &run{Probe: probe.New(c, job), t: c.T(), c: c, way: way}
	if s.prepare != nil {
		s.prepare(r)
	}
	r.Submit()
	return r
}

func (s scenario) finish(r *run) {
	if s.act != nil {
		s.act(r)
	}
	want := s.story
	switch {
	case r.way == independent && s.arrayStory != nil:
		want = s.arrayStory
	case r.way != plain && s.heldStory != nil:
		want = s.heldStory
	}
	r.c.Poll("the stories to be complete", func() error { return r.unfinished(want) })
	if s.check != nil {
		s.check(r)
	}
	r.c.Consistently("nothing more happens", quiet, func() bool { return r.unfinished(want) == nil })
	// Before 1.10.3 Nomad now and then drains more replicas at once than max_parallel allows.
	if s.mostDown > 0 && (r.way != plain || !r.c.NomadBefore("1.10.3")) {
		require.Equal(r.t, s.mostDown, mostDown(r.Events()), "the most members that were down at once")
	}
	for _, last := range running(r.Events()) {
		require.True(r.t, last.Alive(), "it was killed without a signal that it could hear: %+v", last)
	}
}

// unfinished returns an error while a member's story is only the beginning of the wanted one. It
// fails the test if a story has gone another way.
func (r *run) unfinished(want []string) (err error) {
	for index, story := range stories(r.Events()) {
		if len(story) > len(want) || !slices.Equal(story, want[:len(story)]) {
			require.Equal(r.t, want, story, r.Explain("the story of member %d", index).Error())
		}
		if len(story) < len(want) {
			err = r.Explain("member %d has only got as far as %q", index, story)
		}
	}
	return err
}

// stories tells what happened to each member, by its index, in words that don't depend on IDs.
func stories(events []probe.Event) map[int][]string {
	told, last := map[int][]string{}, map[int]probe.Start{}
	for _, e := range events {
		var line string
		switch e.Kind {
		case probe.Started:
			line = describeStart(e.Start, last[e.Index])
			last[e.Index] = e.Start
		case probe.Signalled:
			line = "hears " + e.Detail
		case probe.Exited:
			line = "exits with " + e.Detail
		case probe.Hooked:
			line = e.Detail + " runs"
		}
		if e.Kind != probe.Hooked && e.Start != last[e.Index] {
			line = "the earlier one " + line
		}
		told[e.Index] = append(told[e.Index], line)
	}
	return told
}

func describeStart(s, previous probe.Start) string {
	line := s.Revision + " starts"
	switch {
	case previous.Alloc == "":
	case previous.Alloc == s.Alloc:
		line += " in the same allocation"
	case previous.Node == s.Node:
		line += " in a new allocation"
	default:
		line += " on another node"
	}
	if s.Value != "" {
		line += " with " + s.Value
	}
	switch {
	case s.Data != s.Local:
		line += fmt.Sprintf(", and finds %q in alloc/data but %q in local", s.Data, s.Local)
	case s.Data != "":
		line += ", and finds the files of " + s.Data
	}
	return line
}

// running returns each member's last command, unless that has said that it exits.
func running(events []probe.Event) []probe.Start {
	var starts []probe.Start
	for _, e := range events {
		switch e.Kind {
		case probe.Started:
			starts = append(slices.DeleteFunc(starts, func(s probe.Start) bool { return s.Index == e.Index }), e.Start)
		case probe.Exited:
			starts = slices.DeleteFunc(starts, func(s probe.Start) bool { return s == e.Start })
		}
	}
	return starts
}

// mostDown counts a member as down from its stop signal until its next start.
func mostDown(events []probe.Event) int {
	down, most := map[int]bool{}, 0
	for _, e := range events {
		if e.Kind == probe.Started {
			delete(down, e.Index)
		} else {
			down[e.Index] = true
		}
		most = max(most, len(down))
	}
	return most
}

// waitWarning waits until the status of a held job warns of something.
func (r *run) waitWarning(text string) {
	if r.Plain {
		return
	}
	r.c.WaitStatus(r.ID, "a warning with "+text, func(s harness.Status) bool {
		return slices.ContainsFunc(s.Warnings, func(warning string) bool { return strings.Contains(warning, text) })
	})
}

// usedNoRestart checks that a held job runs, and has been blamed for nothing.
func usedNoRestart(r *run) {
	if !r.Plain {
		require.Zero(r.t, r.c.WaitState(r.ID, "running").Restarts)
	}
}

// waitDeployed waits for the end of a service's first deployment, during which Nomad replaces nothing.
func (r *run) waitDeployed() {
	for _, start := range r.first {
		r.c.Eventually("the deployment of "+r.ID+" to succeed", func() bool {
			deployment, _, err := r.c.API.Jobs().LatestDeployment(r.c.Alloc(start.Alloc).JobID, nil)
			return err == nil && deployment != nil && deployment.Status == api.DeploymentStatusSuccessful
		})
	}
}
