package proxy

import (
	"encoding/json"
	"sync"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/proxy/jobdiff"
)

// job shows a job as its user wrote it.
func (c *call) job(id string) (*answer, error) {
	a, err := onlyOK(c.relay())
	if err != nil || !jobspec.MayBeHeldOrAdmitted(a.body) {
		return a, err
	}
	job, err := readStored(a.body)
	if err != nil || job.spec() == nil {
		return a, err
	}
	c.plainJobs.Remove(job.Key)
	if a.body, err = c.asWritten(job, func() bool { return c.hasTypedHold(job) }); err != nil {
		return nil, err
	}
	fields := object{"JobModifyIndex": c.equivalents(job).index()}
	// Nomad calls such a job pending to the end, since it has no allocations of its own.
	if job.runsAsDerivedJobs() && !job.Dead && c.currentProgress(job.Job).State == report.Running {
		fields["Status"] = "running"
	}
	return a.setFields(fields)
}

// asWritten returns the JSON of a version without what admission did. It also leaves out a hold that the user didn't
// type, provided that the proxy would add it again, since "nomad job start" registers what it has read.
func (c *call) asWritten(job *storedJob, typed func() bool) ([]byte, error) {
	if job.spec() == nil {
		return job.raw, nil
	}
	bare, err := jobspec.RemoveHold(job.Spec.Raw)
	if err != nil {
		return nil, err
	}
	submitted, err := jobspec.ReadSubmitted(bare)
	if err != nil || !newSubmission(&c.options.Config().Proxy, job.Key, submitted).taken || typed() {
		return job.Spec.Raw, err
	}
	return bare, nil
}

// versions shows each version of a job as its user wrote it, with the user's own changes between them.
func (c *call) versions(string) (*answer, error) {
	a, err := onlyOK(c.relay())
	if err != nil || !jobspec.MayBeHeldOrAdmitted(a.body) {
		return a, err
	}
	versions, err := readVersions(a)
	if err != nil {
		return nil, err
	}
	typed := sync.OnceValue(func() bool { return c.hasTypedHold(versions[0]) })
	written := make([]json.RawMessage, len(versions))
	for i, version := range versions {
		if written[i], err = c.asWritten(version, typed); err != nil {
			return nil, err
		}
	}
	return edit(a, func(body *object) error {
		(*body)["Versions"] = written
		diffs, _ := (*body)["Diffs"].([]any)
		if c.query.Get("diff_version") != "" || c.query.Get("diff_tag") != "" {
			return nil
		}
		for i := range min(len(diffs), len(versions)-1) {
			if diff := c.diffBetween(versions[i+1], versions[i]); diff != nil {
				diffs[i] = diff
			}
		}
		return nil
	})
}

// diffBetween returns the user's changes between two versions. It returns nil where Nomad's diff is right, or where the
// caller may not have the plans that ours is made from.
func (c *call) diffBetween(older, newer *storedJob) *api.JobDiff {
	if newer.sameAs(older) {
		return &api.JobDiff{Type: jobdiff.None, ID: newer.ID}
	}
	if older.Form != jobspec.Admitted && newer.Form != jobspec.Admitted {
		return nil
	}
	job, err := newer.unadmitted()
	if err != nil {
		return nil
	}
	changes, err := c.compare(older, job, false)
	if err != nil {
		return nil
	}
	return changes.Diff
}
