// Package act makes the control loop's calls to Nomad. Each function takes a job as it was when the loop
// decided, may take long, and returns what came of it. It keeps nothing about jobs, and is safe for
// concurrent use as long as each job has one call under way at most.
package act

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Actor has what the calls need.
type Actor struct {
	client  *nomad.Client
	store   *record.Store
	endings *record.EndingStore
	log     hclog.Logger

	// Admissions have turns of their own, so that a burst of them doesn't keep gates from opening.
	lifeTurns, admissionTurns turns
	// spareTurns are for a job with many calls to make, beyond its own one turn.
	spareTurns turns
	nodeTurns  *nodeTurns
}

// New returns an actor that writes to a store and its endings.
func New(client *nomad.Client, store *record.Store, endings *record.EndingStore, log hclog.Logger) *Actor {
	return &Actor{
		client: client, store: store, endings: endings, log: log,
		lifeTurns: newTurns(nomad.MaxParallelCalls), admissionTurns: newTurns(nomad.MaxParallelCalls), spareTurns: newTurns(nomad.MaxParallelCalls),
		nodeTurns: newNodeTurns(),
	}
}

// Result is what came of the calls for one job. After an error it has what was done until then.
type Result struct {
	Err error
	// SaveInDoubt says that a save of the record has failed, and may yet arrive.
	SaveInDoubt bool

	// HasRecord says that Record is what is now stored, which is nil after a deletion.
	HasRecord bool
	Record    *record.Record
	// Reads has the jobs that were read, after a write or instead of one.
	Reads []nomad.JobRead
	// Versions are versions of the job itself, of which any may be the current attempt's admitted one.
	Versions []*jobspec.Job

	// The rest is for the attempt's life.Memory. Signals has nil for each signal that has arrived.
	StageRegistered bool
	OpenedGates     []string
	Signals         map[life.Signal]error
	StopSent        []string
}

// call is the calls for one job. gang follows the writes to its record and its job.
type call struct {
	*Actor
	key    jobspec.Key
	gang   life.Gang
	result Result
}

func (a *Actor) begin(j *state.Job) *call { return &call{Actor: a, key: j.Key, gang: j.Gang} }

func (c *call) end(err error) Result {
	c.result.Err = err
	return c.result
}

// Do carries out one action of a job's life.
func (a *Actor) Do(ctx context.Context, j *state.Job, action *life.Action) Result {
	c := a.begin(j)
	return c.end(c.do(ctx, action))
}

func (c *call) do(ctx context.Context, action *life.Action) error {
	if err := c.lifeTurns.take(ctx, func() error { return c.write(ctx, action) }); err != nil {
		return err
	}
	// A node that doesn't answer keeps only the gangs on it waiting, so this takes no turn from the others.
	if err := c.sendRosters(ctx, action.OpenGates); err != nil {
		return err
	}
	for group := range action.OpenGates {
		c.result.OpenedGates = append(c.result.OpenedGates, group)
	}
	c.signal(ctx, action.Signals)
	if len(action.StopAllocs) == 0 {
		return nil
	}
	return c.lifeTurns.take(ctx, func() error { return c.stopAllocs(ctx, action.StopAllocs) })
}

// write does the first part of an action: all that goes to Nomad's servers, but for stopping allocations.
func (c *call) write(ctx context.Context, action *life.Action) error {
	if err := c.writeGates(ctx, action.CloseGates, nil); err != nil {
		return err
	}
	if err := c.writeRecord(ctx, action); err != nil {
		return err
	}
	if action.Register != nil || action.Create != nil || action.Revert != nil || action.StopJob {
		if err := c.writeJob(ctx, action); err != nil {
			return errors.Join(err, c.despiteRefusal(ctx, action.IfRefused, err))
		}
		c.result.StageRegistered = action.NextStage
	}
	return c.writeGates(ctx, slices.Collect(maps.Keys(action.OpenGates)), action.OpenGates)
}

// despiteRefusal does what can't wait until Nomad takes the job again, as while it has
// reject_job_registration set.
func (c *call) despiteRefusal(ctx context.Context, action *life.Action, refusal error) error {
	// Nomad also answers with 500 for trouble that passes, as while it elects a leader.
	status := nomad.HTTPStatus(refusal)
	if action == nil || status == 0 || status == http.StatusNotFound || strings.Contains(refusal.Error(), "leader") {
		return nil
	}
	if err := c.write(ctx, action); err != nil {
		return err
	}
	return c.stopAllocs(ctx, action.StopAllocs)
}

func (c *call) writeRecord(ctx context.Context, action *life.Action) error {
	if action.StoreEnding != nil {
		if err := c.endings.Add(ctx, action.StoreEnding); err != nil {
			return err
		}
	}
	var stored *record.Record
	var err error
	switch {
	case action.DeleteRecord:
		err = c.store.Delete(ctx, c.gang.Record)
	case action.Save != nil:
		stored, err = c.store.Save(ctx, action.Save)
		c.result.SaveInDoubt = err != nil && !errors.Is(err, nomad.ErrConflict)
	default:
		return nil
	}
	if err == nil {
		c.noteRecord(stored)
	}
	return err
}

func (c *call) noteRecord(r *record.Record) {
	c.gang.Record, c.result.Record, c.result.HasRecord = r, r, true
}

func (c *call) noteJob(job *jobspec.Job) {
	c.result.Reads = append(c.result.Reads, nomad.JobRead{Key: c.key, Before: c.gang.Job, Found: job})
	c.gang.Job, c.result.Versions = job, append(c.result.Versions, job)
}

func (c *call) writeJob(ctx context.Context, action *life.Action) (err error) {
	switch {
	case action.StopJob:
		err = c.client.Stop(ctx, c.key, false)
	case action.Revert != nil:
		c.log.Warn("an update is unhealthy, and is reverted", "namespace", c.key.Namespace, "job", c.key.ID, "to_version", *action.Revert)
		err = c.client.Revert(ctx, c.gang.Job, *action.Revert)
	case action.Create != nil:
		c.log.Warn("Nomad collected a job in mid-run, which is registered anew", "namespace", c.key.Namespace, "job", c.key.ID)
		var raw []byte
		if raw, err = action.Create.JSON(); err == nil {
			err = c.client.Create(ctx, c.key, raw, nil)
		}
	default:
		return c.replaceJob(ctx, action.Register)
	}
	if err != nil {
		return err
	}
	return c.readJob(ctx)
}

func (c *call) replaceJob(ctx context.Context, version *life.JobVersion) error {
	raw, err := version.JSON()
	if err != nil {
		return err
	}
	job, err := c.client.Replace(ctx, c.gang.Job, raw)
	if err == nil {
		c.noteJob(job)
	}
	return err
}

func (c *call) readJob(ctx context.Context) error {
	job, err := c.client.Job(ctx, c.key)
	if err == nil {
		c.noteJob(job)
	}
	return err
}

func (c *call) stopAllocs(ctx context.Context, allocs []*nomad.Alloc) error {
	if err := forEach(ctx, c.spareTurns, allocs, c.client.StopAlloc); err != nil {
		return err
	}
	for _, alloc := range allocs {
		c.result.StopSent = append(c.result.StopSent, alloc.ID)
	}
	return nil
}
