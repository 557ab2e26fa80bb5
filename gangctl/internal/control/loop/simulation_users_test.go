package loop_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
	"caravan/internal/gate"
)

// This file has users with tokens of their own, and what they ask of the controller: to pause, resume, requeue and
// cancel jobs. Only the seeds from firstSeedWithUsers on have these features, so that the others stay as they are.

const firstSeedWithUsers = 1 << 20

const (
	owners feature = "owners"
	// controllerTokens gives the controllers different tokens. Otherwise they have a workload identity.
	controllerTokens feature = "controller-tokens"
	pauses           feature = "pauses"
	requeues         feature = "requeues"
	cancels          feature = "cancels"
	arrayIndexes     feature = "array-indexes"
)

const (
	// paused and resumed are requests, which may or may not have been stored.
	paused   actionKind = "paused"
	resumed  actionKind = "resumed"
	requeued actionKind = "requeued"
)

// The users, by the secrets of their tokens. The controller is never told of the last.
var users = []string{"alice", "alice-again", "bob", "unseen"}

// canceller is the user who cancels jobs through the controller.
const canceller = "carol"

func accessorOf(secret string) string { return "accessor-of-" + secret }

// ownerOf returns whom the jobs of a token belong to.
func ownerOf(secret string) string {
	if secret == "unseen" {
		return accessorOf(secret)
	}
	return strings.TrimSuffix(secret, "-again")
}

// ownership is who has done what with a job.
type ownership struct {
	// authors has the secret of the token that each revision is submitted with.
	authors []string
	// indexes is gang_array, or nil.
	indexes []int
	// wantsPause says that the last request was a pause. pausedFor has the times in which the job was certainly paused.
	wantsPause bool
	pausedFor  []*period
	// resumedAt has the times of the resumes that have succeeded.
	resumedAt []time.Time
	// announcedAt is when the controller last confirmed that it knows who is about to cancel the job.
	announcedAt time.Time
}

func (sim *simulation) pickUserFeatures(seed uint64, without []string) {
	sim.ownerDice = newDice(seed, 6)
	if seed < firstSeedWithUsers {
		return
	}
	sim.features.pickHalfOf(sim.ownerDice, without, controllerTokens)
	for _, f := range []feature{owners, pauses, requeues, cancels, arrayIndexes, arrays, updates} {
		if !sim.ownerDice.oneIn(5) && !slices.Contains(without, string(f)) {
			sim.features[f] = true
		}
	}
	if sim.features[owners] {
		sim.nomad.Tokens = map[string]api.ACLToken{}
		for _, secret := range append([]string{"controller-0", "controller-1"}, users...) {
			sim.nomad.Tokens[secret] = api.ACLToken{AccessorID: accessorOf(secret), Name: strings.TrimSuffix(secret, "-again")}
		}
	}
}

// controllerClient returns the client of the next controller.
func (sim *simulation) controllerClient(connection *faultyConnection) *nomad.Client {
	client := nomadtest.Client(connection)
	if sim.features[controllerTokens] {
		client.SetSecretID(fmt.Sprint("controller-", sim.faults.about("token").intN(2)))
	}
	return nomad.New(client)
}

// asAuthor returns the options with which a job's present revision is registered. The controller has been told of the token.
func (sim *simulation) asAuthor(j *job) *api.WriteOptions {
	if !sim.features[owners] {
		return nil
	}
	for len(j.authors) <= j.revision {
		j.authors = append(j.authors, oneOf(sim.ownerDice, users...))
	}
	secret := j.authors[j.revision]
	for secret != "unseen" && !slices.Contains(sim.identified, secret) {
		if sim.withLeader(func(ctx context.Context, leader *term) error {
			_, err := leader.Identify(ctx, nomad.Identity{ACLs: true, Accessor: accessorOf(secret), Name: ownerOf(secret)})
			return err
		}) == nil {
			sim.identified = append(sim.identified, secret)
		} else {
			time.Sleep(time.Second)
		}
	}
	return &api.WriteOptions{AuthToken: secret}
}

func (sim *simulation) pickIndexes(j *job) {
	if sim.features[arrayIndexes] && j.independent && !j.service {
		for i := range j.groups[0].count {
			j.indexes = append(j.indexes, 10*(i+1)+sim.ownerDice.intN(10))
		}
	}
}

// askController makes a request about one of the latest jobs, now and then.
func (sim *simulation) askController() {
	d := sim.ownerDice
	j := oneOf(d, sim.jobs[max(0, len(sim.jobs)-oneOf(d, 1, 3, 6)):]...)
	switch {
	case j.plain || j.withdrawn():
	case j.wantsPause && d.oneIn(2):
		sim.resume(j)
	case sim.features[pauses] && d.oneIn(4):
		j.wantsPause = true
		if sim.request(j, paused, (*loop.Controller).Pause) == nil {
			j.pausedFor = append(j.pausedFor, &period{from: time.Now()})
		}
	case sim.features[requeues] && d.oneIn(3):
		_ = sim.request(j, requeued, (*loop.Controller).Requeue) // One that fails may have been stored all the same.
	case sim.features[cancels] && d.oneIn(8):
		if sim.withLeader(func(ctx context.Context, leader *term) error {
			return leader.AnnounceCancel(ctx, j.key(), canceller, "")
		}) == nil {
			j.announcedAt = time.Now()
		}
		sim.withdraw(j, stopped)
	}
}

// request is made as the API does: once the controller has seen the job's last submission.
func (sim *simulation) request(j *job, kind actionKind, ask func(*loop.Controller, context.Context, jobspec.Key, string) error) error {
	sim.recordAction(j, kind)
	err := sim.withLeader(func(ctx context.Context, leader *term) error {
		if _, err := leader.StateAt(ctx, j.lastRequest().index, new(j.key())); err != nil {
			return err
		}
		return ask(leader.Controller, ctx, j.key(), "bob")
	})
	if errors.As(err, new(loop.Refusal)) && kind != resumed {
		j.actions = j.actions[:len(j.actions)-1]
	}
	return err
}

func (sim *simulation) resume(j *job) {
	for _, p := range j.pausedFor {
		p.to = earliest(p.to, time.Now())
	}
	j.wantsPause = sim.request(j, resumed, (*loop.Controller).Resume) != nil
	if !j.wantsPause {
		j.resumedAt = append(j.resumedAt, time.Now())
	}
}

// resumeAll is for when the faults have ended. A pause that seemed to fail may have arrived after its resume.
func (sim *simulation) resumeAll() {
	for _, j := range sim.jobs {
		if (j.startsPaused || j.hasTasks || j.userDid(time.Time{}, time.Now(), paused)) && !j.withdrawn() {
			sim.resume(j)
		}
	}
}

// isRecordOfWaiter reports whether a variable is the record of a job that was once paused or stopped, and still waits
// for a job that was purged. Such a job would have no record otherwise.
func (sim *simulation) isRecordOfWaiter(path string) bool {
	return slices.ContainsFunc(sim.jobs, func(j *job) bool {
		needsRecord := j.userDid(time.Time{}, time.Now(), paused, stopped) || j.startsPaused || j.orAfter != nil ||
			slices.ContainsFunc(sim.taskRequests, func(r *taskRequest) bool { return r.job == j })
		return record.Path(j.key()) == path && j.after != nil && needsRecord && !j.withdrawn() && sim.storedJob(j) != nil
	})
}

// wasSetAside reports whether a user may have had the job paused or requeued within a time.
func (j *job) wasSetAside(from, to time.Time) bool {
	if j.userDid(from, to, paused, requeued) {
		return true
	}
	// A pause lasts until a resume that succeeds.
	for _, action := range j.actions {
		if action.kind == paused && action.at.Before(from) && !slices.ContainsFunc(j.resumedAt, func(at time.Time) bool { return at.After(action.at) && at.Before(from) }) {
			return true
		}
	}
	return false
}

// checkUsers runs the checks of this file.
func (a *audit) checkUsers(j *job) {
	a.checkOwner(j)
	a.checkPauses(j)
	a.checkRestartsAreForFailures(j)
	a.checkCanceller(j)
	a.checkIndexes(j)
}

// checkOwner: a command runs under the name of the user who submitted it, and a job under that of one of its submitters.
func (a *audit) checkOwner(j *job) {
	if !a.features[owners] {
		return
	}
	// A controller that dies as it registers a collected job anew can leave a job without a record, and so without its owner.
	orphaned := a.anyMember(j, func(m nomadtest.Member) bool {
		return !m.Deleted.IsZero() && a.outageWithin(m.Deleted, m.Deleted.Add(maxLag))
	})
	excused := func(owner string) bool {
		return orphaned && (owner == "" || strings.HasPrefix(owner, accessorOf("controller")))
	}
	// Of a collected job, only the outcome is remembered.
	if s := a.trueForLongerThan(maxLag, func(s sample) bool {
		job := s.jobs[j.id]
		return job != nil && job.Type != "" && job.User == "" && !orphaned
	}); s != nil {
		a.reportBrokenPromise(6, j, "has no owner at %s", s.at)
	}
	for _, s := range a.samples {
		job := s.jobs[j.id]
		if job != nil && job.User != "" && !excused(job.User) && !slices.ContainsFunc(j.authors, func(secret string) bool { return ownerOf(secret) == job.User }) {
			a.reportBrokenPromise(6, j, "belongs to %q at %s, and was submitted by %v", job.User, s.at, j.authors)
			return
		}
		for _, m := range a.members {
			if owner, shown := s.owners[m.Alloc]; shown && m.Env[envJob] == j.id && len(m.Commands) > 0 {
				revision, _ := strconv.Atoi(m.Env[envRevision]) // The simulation has set it.
				if author := ownerOf(j.authors[revision]); owner != author && !excused(owner) {
					a.reportBrokenPromise(6, j, "runs %.8s at %s under the name %q, though %q submitted it", m.Alloc, s.at, owner, author)
					return
				}
			}
		}
	}
}

// checkPauses: nothing of a paused job is placed, what ran is stopped, and it has no place in line. A pause ends with the run.
func (a *audit) checkPauses(j *job) {
	for _, p := range j.pausedFor {
		to := p.to
		for _, action := range j.actions {
			if action.at.After(p.from.Add(-maxLag)) && slices.Contains([]actionKind{stopped, purged}, action.kind) {
				to = earliest(to, action.at)
			}
		}
		for _, s := range a.samples {
			if job := s.jobs[j.id]; s.at.After(p.from) && (job == nil || job.State.Ended() && job.State != report.Invalid) {
				to = earliest(to, s.at.Add(-time.Second))
			}
		}
		// The run may also end because Nomad collects the job as its members end, while no controller follows.
		for _, m := range a.members {
			endedByItself := lastCommand(m).Ending == nomadtest.Exited && m.Dismissed.IsZero()
			if m.Env[envJob] == j.id && endedByItself && m.Deleted.After(p.from.Add(-maxLag)) && a.outageWithin(m.Reported, m.Deleted) {
				to = earliest(to, m.Deleted)
			}
		}
		// An admission that was under way may still arrive, and is rolled back.
		from, to := p.from.Add(maxLag), earliest(to, time.Now())
		if a.anyMember(j, func(m nomadtest.Member) bool {
			return len(m.Commands) > 0 && m.Placed.After(from) && m.Placed.Before(to) && !j.userDid(m.Placed.Add(-maxLag), m.Placed, scaled)
		}) {
			a.reportBrokenPromise(4, j, "was paused from %s to %s, and started", p.from, to)
		}
		if s := a.trueForLongerThan(checkpointGrace+2*maxLag, func(s sample) bool {
			return s.at.After(p.from) && s.at.Before(to) && a.anyMember(j, func(m nomadtest.Member) bool {
				return commandRuns(m, s.at) && !happenedBy(m.Dismissed, s.at) && !happenedBy(m.OutOfTouch, s.at)
			})
		}); s != nil {
			a.reportBrokenPromise(4, j, "was paused at %s, and still runs at %s", p.from, s.at)
		}
	}
	for _, s := range a.samples {
		if job := s.jobs[j.id]; job != nil && job.Paused && (job.Position > 0 || !j.startsPaused && !j.userDid(time.Time{}, s.at, paused)) {
			a.reportBrokenPromise(5, j, "is said at %s to be paused, at position %d", s.at, job.Position)
			return
		}
	}
}

// checkRestartsAreForFailures: a pause or a requeue uses no restart.
func (a *audit) checkRestartsAreForFailures(j *job) {
	if !j.userDid(time.Time{}, time.Now(), paused, requeued) {
		return
	}
	failures := 0
	for _, att := range a.attemptsOf(j) {
		if att.failed() || a.collectedUnseen(att) {
			failures++
		}
	}
	for _, s := range a.samples {
		if job := s.jobs[j.id]; job != nil && job.Restarts > failures {
			a.reportBrokenPromise(8, j, "has used %d restarts at %s, and only %d of its attempts ever failed", job.Restarts, s.at, failures)
			return
		}
	}
}

// checkCanceller: a stop that was announced names its user.
func (a *audit) checkCanceller(j *job) {
	job, last := a.finalReport(j), j.actions[len(j.actions)-1]
	if job == nil || !last.at.Equal(j.announcedAt) || last.kind != stopped || job.Reason != "the job was stopped" {
		return
	}
	// There is no run to note it in if the controller has yet to see the submission, or has seen an earlier stop.
	if !j.userDid(last.at.Add(-maxLag), last.at, submitted, resubmitted, askedToRunAgain, changedInPlace) {
		a.reportBrokenPromise(6, j, "was cancelled by %s, and doesn't say so", canceller)
	}
}

// checkIndexes: an array's members have the indexes that it asks for, and those that are said to have failed did, with their codes.
func (a *audit) checkIndexes(j *job) {
	if j.indexes == nil {
		return
	}
	if a.anyMember(j, func(m nomadtest.Member) bool {
		index, err := strconv.Atoi(m.Env[gate.EnvIndex])
		return err != nil || !slices.Contains(j.indexes, index) || m.Env[gate.EnvCount] != strconv.Itoa(len(j.indexes))
	}) {
		a.reportBrokenPromise(8, j, "has a member with an index or a count that isn't that of %v", j.indexes)
	}
	for _, s := range a.samples {
		job := s.jobs[j.id]
		if job == nil || job.Parts == nil {
			continue
		}
		for _, failed := range job.FailedMembers {
			if !slices.Contains(j.indexes, failed.Index) || failed.ExitCode != 0 && !a.anyMember(j, func(m nomadtest.Member) bool {
				return m.Env[gate.EnvIndex] == strconv.Itoa(failed.Index) && lastCommand(m).ExitCode == failed.ExitCode
			}) {
				a.reportBrokenPromise(6, j, "is said at %s to have the failed member %+v", s.at, failed)
				return
			}
		}
		if job.State == report.Failed && len(job.Warnings) == 0 && len(job.FailedMembers) != job.Parts.Failed {
			a.reportBrokenPromise(6, j, "lists %d of its %d failed members at %s", len(job.FailedMembers), job.Parts.Failed, s.at)
			return
		}
	}
}
