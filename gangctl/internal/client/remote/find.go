package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// IDPrefix before a word makes it stand only for a job's ID.
const IDPrefix = "id:"

// slurmTaskID is how squeue shows a task: its array's number, and its index.
var slurmTaskID = regexp.MustCompile(`^(\d+)_(\d+)$`)

// Find reports on the job that a word stands for in the home namespace. That is the first of:
//
//  1. the job with that ID, unless it is another user's and the caller has a job with that name;
//  2. the caller's newest job with that name;
//  3. anybody's newest job with that name.
//
// If the user chose no namespace, it also finds a job with that ID in another namespace, provided that
// only one has it. Jobs that Nomad has collected count while the history has them.
func (c *Client) Find(ctx context.Context, given string) (*report.Job, error) {
	job, _, err := c.find(ctx, given)
	return job, err
}

// FindOwn is Find for a command that changes a job or enters it. It refuses a job that was found by
// its name and isn't the caller's, with an error that gives the ID.
func (c *Client) FindOwn(ctx context.Context, given string) (*report.Job, error) {
	job, foreign, err := c.find(ctx, given)
	if err == nil && !foreign && job.ID == given && job.Name == given {
		c.noteOtherOwner(ctx, job)
	}
	if err != nil || !foreign {
		return job, err
	}
	whose := "has no known owner"
	if job.User != "" {
		whose = "belongs to " + job.User
	}
	return nil, fmt.Errorf("you have no job named %q, and the newest of that name %s: if you mean that one, give its ID, %s", given, whose, job.ID)
}

// noteOtherOwner is for a word that is both the name and the ID of a job, so that the user may have meant it as a name.
func (c *Client) noteOtherOwner(ctx context.Context, job *report.Job) {
	if caller, _ := c.Caller(ctx); job.User != "" && caller.isKnown() && !caller.Owns(job) { // An error leaves it unknown.
		c.notify(fmt.Sprintf("%s is the ID of a job that belongs to %s.", job.ID, job.User))
	}
}

// FindIn is Find within one namespace.
func (c *Client) FindIn(ctx context.Context, namespace, given string) (*report.Job, error) {
	job, _, err := c.findIn(ctx, namespace, given)
	return job, err
}

// find is Find. foreign says that the job was found by its name, and isn't the caller's.
func (c *Client) find(ctx context.Context, given string) (job *report.Job, foreign bool, err error) {
	job, foreign, err = c.findIn(ctx, c.HomeNamespace(), given)
	if c.Namespace == c.HomeNamespace() || !errors.As(err, new(*StatusError)) {
		return job, foreign, err
	}
	jobs, errList := c.Jobs(ctx)
	jobs = slices.DeleteFunc(jobs, func(j report.Job) bool { return j.ID != given && IDPrefix+j.ID != given })
	switch {
	case errList != nil || len(jobs) == 0:
		return nil, false, err
	case len(jobs) > 1:
		return nil, false, fmt.Errorf("%d namespaces have a job %q: choose one with -namespace", len(jobs), given)
	}
	job, err = c.Job(ctx, KeyOf(&jobs[0]))
	return job, false, err
}

func (c *Client) findIn(ctx context.Context, namespace, given string) (job *report.Job, foreign bool, err error) {
	withID, err := c.Job(ctx, jobspec.Key{Namespace: namespace, ID: given})
	errID := err
	if id, onlyID := strings.CutPrefix(given, IDPrefix); onlyID && isNotFound(err) {
		job, err = c.Job(ctx, jobspec.Key{Namespace: namespace, ID: id})
		return job, false, err
	}
	if err != nil && !isNotFound(err) || err == nil && withID.User == "" {
		return withID, false, err
	}
	caller, errCaller := c.Caller(ctx)
	// An older controller knows no owners, so that a name is its newest job for everybody.
	noOwners := errors.Is(errCaller, ErrOldController)
	// An ID still works for a caller whose name is unknown.
	if withID != nil && (!caller.isKnown() || caller.Owns(withID)) {
		return withID, false, nil
	}
	named, err := c.named(ctx, namespace, given)
	if err != nil {
		return nil, false, err
	}
	newest := c.newestOwn(ctx, namespace, given, caller, named)
	switch {
	case withID != nil && (newest == nil || newest.ID == given):
		return withID, false, nil
	case withID != nil:
		c.notify(fmt.Sprintf("%s is your job %s here. For %s's job with that ID, write %s%[1]s.", given, newest.ID, withID.User, IDPrefix))
	case newest == nil:
		newest = newestOf(named, c.newestInHistory(ctx, namespace, given, ""))
	}
	if newest == nil && errID != nil && strings.HasSuffix(errID.Error(), report.PlainJobText) {
		return nil, false, errID
	}
	if newest == nil {
		text := fmt.Sprintf("there is no Caravan job with the ID or the name %q in the namespace %q", given, namespace)
		if task := slurmTaskID.FindStringSubmatch(given); task != nil {
			text += fmt.Sprintf("; for a task of a Slurm array write %s, with -rank %s for logs and -index %[2]s for a change, or %[1]s[%[2]s] in a dependency", task[1], task[2])
		}
		return nil, false, &StatusError{Status: http.StatusNotFound, Text: c.explainMissing(text)}
	}
	c.warnOfNameWithoutHistory(given, newest)
	if job, err = c.Job(ctx, KeyOf(newest)); err != nil {
		return nil, false, err
	}
	return job, !noOwners && !caller.Owns(job), nil
}

// named lists the jobs with a name that Nomad has.
func (c *Client) named(ctx context.Context, namespace, name string) ([]report.Job, error) {
	jobs, err := c.Jobs(ctx)
	return slices.DeleteFunc(jobs, func(j report.Job) bool { return j.Namespace != namespace || j.Name != name || j.Parent != "" }), err
}

// newestOwn returns the caller's newest job with a name, among named and in the history, or nil.
func (c *Client) newestOwn(ctx context.Context, namespace, name string, caller Caller, named []report.Job) *report.Job {
	var past *report.Job
	if caller.isKnown() {
		past = c.newestInHistory(ctx, namespace, name, caller[0])
	}
	// An ID that Nomad has stands for its present run, which may be another user's.
	if past != nil && slices.ContainsFunc(named, func(j report.Job) bool { return j.ID == past.ID }) {
		past = nil
	}
	return newestOf(slices.DeleteFunc(slices.Clone(named), func(j report.Job) bool { return !caller.Owns(&j) }), past)
}

// newestOf returns the one that was submitted last of some jobs and another, which may be nil.
func newestOf(jobs []report.Job, newest *report.Job) *report.Job {
	for i := range jobs {
		if newest == nil || jobs[i].Submitted.After(newest.Submitted) {
			newest = &jobs[i]
		}
	}
	return newest
}

// KeyOf returns the key of the job that a report is on.
func KeyOf(job *report.Job) jobspec.Key { return jobspec.Key{Namespace: job.Namespace, ID: job.ID} }
