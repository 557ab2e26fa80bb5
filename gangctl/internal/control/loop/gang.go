package loop

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// gang is a job that is held, or has a record. While the loop waits for workers, each gang is
// touched by one of them only.
type gang struct {
	key jobspec.Key
	// part is set if the ID is that of a derived job.
	part *jobspec.DerivedID
	life.Gang
	// token is that of the attempt which Memory is about.
	token string
	// called says that the attempt has had its roll call.
	called bool

	// trouble is the error of the last action. Nomad may or may not have done what was asked,
	// so the record and the job are read again, at retryAt.
	trouble error
	retryAt time.Time
	backoff time.Duration

	description *description
	flight      *flight
	refusal     *refusal
	// overflow says that the line has no place for it.
	overflow bool
}

// held reports whether Nomad has the job, with the hold. Any write or read may find that it no longer
// does, while the record still says that the gang runs.
func (g *gang) held() bool { return g.Job != nil && g.Job.Spec != nil }

// load reads what earlier controllers have stored. It comes before the first list, so that the
// mirror is never older than a record.
func (c *Controller) load(ctx context.Context) (err error) {
	records, unreadable, err := c.store.LoadAllExcept(ctx, nil)
	if err != nil {
		return err
	}
	for _, r := range records {
		c.gangs[r.Key()] = newGang(r.Key())
		c.gangs[r.Key()].Record = r
	}
	for _, u := range unreadable {
		c.log.Error("a job is left alone, since its record can't be read", "error", u)
		c.unreadable[u.Path] = u.Error()
	}
	if c.history, unreadable, err = c.store.History(ctx); err != nil {
		return err
	}
	for _, u := range unreadable {
		c.log.Error("the outcomes of some collected jobs are unknown, since a page of the history can't be read", "error", u)
	}
	return c.loadBooks(ctx)
}

// sweepRecords takes up the stored records that no gang has: one that the operator has mended, or that
// a write which arrived late has left behind. It also notices that an unreadable one was deleted.
func (c *Controller) sweepRecords(ctx context.Context) error {
	known := make(map[string]bool, len(c.gangs))
	for key, g := range c.gangs {
		known[record.Path(key)] = g.Record != nil || g.trouble != nil
	}
	records, unreadable, err := c.store.LoadAllExcept(ctx, known)
	if err != nil {
		return err
	}
	clear(c.unreadable)
	for _, u := range unreadable {
		c.unreadable[u.Path] = u.Error()
	}
	for _, r := range records {
		if job := c.mirror.Entry(r.Key()).Job; job == nil || job.CreateIndex != r.CreateIndex {
			// The history has the true end of that run.
			err = errors.Join(err, c.store.Delete(ctx, r))
			continue
		}
		c.gangs[r.Key()] = newGang(r.Key())
		c.gangs[r.Key()].Record = r
	}
	return err
}

// needsAllocs is the mirror's Needed. A run that goes on needs the ends of its members, whenever
// Nomad collects those, and so does a job without the hold until its outcome is noted.
func (c *Controller) needsAllocs(key jobspec.Key) (since uint64, needed bool) {
	g := c.gangs[key]
	switch {
	case g == nil:
		job := lastPlainJob(c.mirror.Entry(key))
		return 0, job != nil && job.Type != api.JobTypeService && job.Type != api.JobTypeSystem && c.plain.noted[key] != job.Index
	case g.Record == nil || g.Record.Phase == record.Done:
		return 0, false
	case g.Record.PreviousRoom != nil:
		return g.Record.PreviousRoom.Since, true
	}
	return g.Record.Current.LastAllocIndex, true
}

// observe brings the gangs up to date with the mirror.
func (c *Controller) observe() {
	for key, entry := range c.mirror.Entries {
		if entry.Job != nil && entry.Job.Form != jobspec.Plain && c.gangs[key] == nil && c.unreadableRecord(key) == "" {
			c.gangs[key] = newGang(key)
		}
	}
	now := time.Now()
	for key, g := range c.gangs {
		job := c.mirror.Entry(key).Job
		if g.Record == nil && g.trouble == nil && (job == nil || job.Form == jobspec.Plain) {
			delete(c.gangs, key)
			continue
		}
		if g.trouble != nil && submission(job) != submission(g.Job) {
			// What Nomad refused may not hold for this one.
			g.retryAt, g.backoff = now, 0
		}
		c.refresh(g, job, now)
	}
	c.gatherFamilies()
	if c.cluster == nil || c.nodeChanges != c.mirror.NodeChanges {
		c.describeNodes()
	}
}

// submission tells apart what users have submitted under one ID.
func submission(job *jobspec.Job) string {
	if job == nil || job.Spec == nil {
		return ""
	}
	return fmt.Sprint(job.CreateIndex, job.Stop, job.Spec.Fingerprint)
}

func (c *Controller) unreadableRecord(key jobspec.Key) string {
	if len(c.unreadable) == 0 {
		return ""
	}
	return c.unreadable[record.Path(key)]
}

// refresh gives a gang its facts. job may be newer than the mirror's.
func (c *Controller) refresh(g *gang, job *jobspec.Job, now time.Time) {
	entry := c.mirror.Entry(g.key)
	g.Now, g.Job, g.Allocs, g.Nodes, g.Resubmitted = now, job, entry.Allocs, c.mirror.Nodes, entry.Resubmitted
	g.ConfigProblem = c.refused(job, g.Record)
	g.Settled = job != nil && c.mirror.Settled(job)
	g.Removal, g.Timing, g.Levels = entry.Removal, c.timing(), c.levels()
	g.HistoryEntry = nil
	if r := g.Record; r == nil && job != nil && job.Spec != nil && job.Spec.Options.NeverRerun ||
		r != nil && (job == nil || job.CreateIndex != r.CreateIndex) {
		g.HistoryEntry = c.history.Find(g.key)
	}
	token := ""
	if g.Record != nil {
		token = g.Record.Current.Token
	}
	if token != g.token || g.StopSent == nil {
		g.token, g.flight, g.called = token, nil, false
		g.Memory = life.NewMemory(rand.Text())
	}
	if g.IsCurrentAdmission(job) {
		g.Admitted = job
	}
	if !g.MissesJobOrMember() {
		g.MissingSince = time.Time{}
	} else if g.MissingSince.IsZero() {
		g.MissingSince = now
	}
}

func (c *Controller) timing() life.Timing {
	return life.Timing{
		StartTimeout: c.config.StartTimeout, DownloadTimeout: c.config.DownloadTimeout, KeepRoom: c.config.KeepRoom,
		RestartDelay: c.config.RestartDelay, MaxRestartDelay: c.config.MaxRestartDelay,
		PreemptSignal: c.config.PreemptSignal, PreemptGrace: c.config.PreemptGrace, MaxGrace: c.config.MaxGrace,
	}
}

// recover reads a gang's record and job again, after an action that may have half happened.
func (c *Controller) recover(ctx context.Context, g *gang) error {
	r, err := c.store.Load(ctx, g.key)
	if err != nil {
		return err
	}
	job, err := c.client.Job(ctx, g.key)
	if err != nil {
		return err
	}
	g.Record, g.trouble = r, nil
	c.refresh(g, job, time.Now())
	return nil
}

// lacksAdmitted reports whether the job that the attempt runs must be read from an allocation,
// since the user has replaced it and this controller never saw it.
func (g *gang) lacksAdmitted() bool {
	return g.token != "" && g.Admitted == nil && g.Job != nil && g.Job.CreateIndex == g.Record.CreateIndex && g.Phase() != record.Done && len(g.AttemptAllocs()) > 0
}

func (c *Controller) findAdmitted(ctx context.Context, g *gang) error {
	var latest *nomad.Alloc
	for _, alloc := range g.AttemptAllocs() {
		if latest == nil || alloc.Live() && !alloc.Leaving {
			latest = alloc
		}
	}
	job, err := c.client.JobOf(ctx, latest)
	if g.IsCurrentAdmission(job) {
		g.Admitted = job
	}
	return err
}

// fail notes an error. The first conflict is no trouble at all: somebody else was quicker.
func (c *Controller) fail(g *gang, err error) {
	wait := g.backoff
	g.backoff = backoff.Longer(g.backoff, minRetry, 2*maxRetry)
	if !errors.Is(err, nomad.ErrConflict) && !errors.Is(err, context.Canceled) {
		wait = g.backoff
		c.log.Error("could not move a job along", "namespace", g.key.Namespace, "job", g.key.ID, "error", err, "retry_in", wait)
	}
	g.trouble, g.retryAt = err, time.Now().Add(wait)
}

func (c *Controller) allGangs() []*gang {
	gangs := make([]*gang, 0, len(c.gangs))
	for _, g := range c.gangs {
		gangs = append(gangs, g)
	}
	return gangs
}
