package proxy

import (
	"crypto/sha256"
	"encoding/json"
	"strconv"
	"sync"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/config"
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
	// Nomad has just let the caller read this very job, so they may have what was worked out for another.
	key := viewKey{sha256.Sum256(a.body), c.options.Config()}
	view, known := c.jobViews.Get(key)
	if !known {
		if view, err = c.viewOf(a); err != nil {
			return nil, err
		}
		c.jobViews.Add(key, view)
	}
	a.body, a.edited = view.body, true
	if !view.liveParent {
		return a, nil
	}
	// Nomad calls such a job pending to the end, since it has no allocations of its own.
	if progress, err := c.progress(view.job, view.index, briefPatience); err == nil && progress.State == report.Running {
		return a.setFields(object{"Status": "running"})
	}
	return a, nil
}

// jobView is a job as users are shown it. Working that out takes two more requests, so the last few are kept.
type jobView struct {
	job   jobspec.Key
	index uint64
	body  []byte
	// liveParent says that the job runs as derived jobs, and hasn't ended.
	liveParent bool
}

// viewKey has the digest of Nomad's answer, and the config that says which jobs the proxy takes.
type viewKey struct {
	digest [sha256.Size]byte
	config *config.Config
}

func (c *call) viewOf(a *answer) (jobView, error) {
	job, err := readStored(a.body)
	if err != nil || job.spec() == nil {
		return jobView{body: a.body}, err
	}
	c.plainJobs.Remove(job.Key)
	written := &answer{}
	if written.body, err = c.asWritten(job, func() bool { return c.hasTypedHold(job) }); err == nil {
		written, err = written.setFields(object{"JobModifyIndex": c.equivalents(job).index})
	}
	if err != nil {
		return jobView{}, err
	}
	return jobView{job: job.Key, index: job.Index, body: written.body, liveParent: job.runsAsDerivedJobs() && !job.Dead}, nil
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
		for i := range min(len(diffs), len(versions)) {
			if diff := c.diffBetween(c.baseOf(versions, i), versions[i]); diff != nil {
				diffs[i] = diff
			}
		}
		return nil
	})
}

// baseOf returns the version that the request wants one of the others compared with, or nil.
func (c *call) baseOf(versions []*storedJob, at int) *storedJob {
	tag, number := c.query.Get("diff_tag"), c.query.Get("diff_version")
	for i, version := range versions {
		var tagged struct{ VersionTag struct{ Name string } }
		switch {
		case tag != "" && jobspec.DecodeJSON(version.raw, &tagged) == nil && tagged.VersionTag.Name == tag,
			tag == "" && number == strconv.FormatUint(version.Version, 10),
			tag == "" && number == "" && i == at+1:
			return version
		}
	}
	return nil
}

// diffBetween returns the user's changes between two versions. It returns nil where Nomad's diff is right, or where the
// caller may not have the plans that ours is made from.
func (c *call) diffBetween(older, newer *storedJob) *api.JobDiff {
	if older == nil {
		return nil
	}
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
