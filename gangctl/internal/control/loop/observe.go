package loop

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// observe brings the table up to date with the mirror and the time. It returns the jobs that may have
// changed, as edit would. The cycle leaves all others alone.
func (t *jobTable) observe(now time.Time, endings record.Endings) []*state.Job {
	t.Now, t.Endings = now, endings
	cluster := t.Cluster
	t.findChanged()
	changed := make([]*state.Job, 0, len(t.changed))
	for key := range t.changed {
		delete(t.wakes, key)
		t.refresh(t.Jobs[key], now)
		changed = append(changed, t.Jobs[key])
	}
	// The same facts then give the same entries in the journal, in the same order.
	slices.SortFunc(changed, func(a, b *state.Job) int {
		return cmp.Or(cmp.Compare(a.Key.ID, b.Key.ID), cmp.Compare(a.Key.Namespace, b.Key.Namespace))
	})
	for _, j := range changed {
		t.relateDerived(j)
	}
	for _, j := range changed {
		if j.HasSpec() {
			j.Description, j.EarlierArrays = snapshot.Describe(&t.State, j), t.EarlierArrays(j)
		}
		t.noteDependencies(j)
		t.notePlainOutcome(j)
		t.noteWakes(j)
	}
	if t.Cluster != cluster {
		t.describeUnchanged()
	}
	t.relateSingletons(changed)
	return changed
}

// describeUnchanged reads the other jobs against a new cluster. None has been on a node that has changed, so
// their lives are as they were, but their places in the snapshot are not.
func (t *jobTable) describeUnchanged() {
	for key := range t.Jobs {
		if t.changed[key] {
			continue
		}
		j := t.edit(key)
		j.Now, j.Nodes = t.Now, t.Nodes
		if j.HasSpec() {
			j.Description = snapshot.Describe(&t.State, j)
		}
	}
}

// findChanged adds to the changed jobs all that must be looked at.
func (t *jobTable) findChanged() {
	changes := t.mirror.TakeChanges()
	if len(changes.Nodes) > 0 || t.changeAll {
		t.describeNodes()
		onChangedNode := func(a *nomad.Alloc) bool { return changes.Nodes[a.NodeID] }
		for key, j := range t.Jobs {
			if t.changeAll || slices.ContainsFunc(j.Allocs, onChangedNode) || slices.ContainsFunc(j.Predecessors, onChangedNode) {
				changes.Jobs[key] = true
			}
		}
		t.changeAll = false
	}
	for key, at := range t.wakes {
		if !t.Now.Before(at) {
			changes.Jobs[key] = true
		}
	}
	maps.Copy(changes.Jobs, t.everyCycle)
	maps.Copy(changes.Jobs, t.changed)
	seen := make(keySet, len(changes.Jobs))
	for key := range changes.Jobs {
		t.editRelated(key, seen)
	}
}

// editRelated marks a job as changed, with all whose answers depend on it: its parent, its derived jobs,
// and the jobs that wait for its end.
func (t *jobTable) editRelated(key jobspec.Key, seen keySet) {
	if seen[key] {
		return
	}
	seen[key] = true
	if id := t.edit(key).DerivedID; id != nil {
		t.editRelated(id.Parent, seen)
	}
	for _, related := range []keySet{t.derivedIDs[key], t.dependents[key]} {
		for other := range related {
			t.editRelated(other, seen)
		}
	}
}

// refresh copies what the mirror, the config and the endings say of a job into it. The job must come from edit.
func (t *jobTable) refresh(j *state.Job, now time.Time) {
	entry := t.mirror.Entry(j.Key)
	t.noteUnrecorded(j, entry)
	job := entry.Job
	mayTakeUp := j.Managed || t.UnreadableRecord(j.Key) == ""
	managed := j.Record != nil || j.Work != nil || j.Failure != nil || job != nil && job.Form != jobspec.Plain && mayTakeUp
	j.NoteDeparture(job, now)
	if j.Managed && !managed {
		*j = state.Job{Key: j.Key, DerivedID: j.DerivedID, NotedOutcomeIndex: j.NotedOutcomeIndex, Departure: j.Departure}
	}
	if !slices.Equal(j.Allocs, entry.Allocs) {
		j.ActionsInARow, j.SearchedForAdmitted = 0, false
	}
	if j.LookupIndex == 0 {
		j.LookupSince = now
	}
	j.Now, j.Managed, j.Nodes, j.LookupIndex = now, managed, t.Nodes, entry.LookupIndex()
	j.Job, j.Allocs, j.Resubmitted, j.Removal = job, entry.Allocs, entry.Resubmitted, entry.Removal
	j.SpecSince, j.Directory = entry.SpecSince, t.Directory
	if j.Record != nil {
		j.LastHeld = nil
	} else if job != nil && job.Form == jobspec.Held {
		j.LastHeld = job
	}
	if !managed {
		return
	}
	j.Settled, j.Timing, j.Levels = job != nil && t.mirror.Settled(job), t.timing(), t.levels
	j.ConfigProblem, j.StoredEnding = snapshot.ConfigProblem(&t.State, j), nil
	if r := j.Record; r == nil && j.HasSpec() && job.Spec.Options.NeverRerun || r != nil && (job == nil || job.CreateIndex != r.CreateIndex) {
		j.StoredEnding = t.Endings.Find(j.Key)
	}
	if f := j.Failure; f != nil && submissionID(job) != submissionID(f.Tried) {
		// What Nomad refused may not hold for this one.
		j.Failure, j.Backoff = &state.Failure{Err: f.Err, RetryAt: now, Tried: job, SaveInDoubt: f.SaveInDoubt}, 0
	}
	doubtEarlierSave(j, now)
	refreshAttempt(j)
	refreshVetting(j)
	refreshLineup(j)
}

// submissionID tells apart what users have submitted under one ID.
func submissionID(job *jobspec.Job) string {
	if job == nil || job.Spec == nil {
		return ""
	}
	return fmt.Sprint(job.CreateIndex, job.Stop, job.Spec.Fingerprint)
}

func (t *jobTable) timing() life.Timing {
	c := t.Config
	return life.Timing{
		StartTimeout: c.StartTimeout, DownloadTimeout: c.DownloadTimeout, KeepRoom: c.KeepRoom,
		RestartDelay: c.RestartDelay, MaxRestartDelay: c.MaxRestartDelay,
		PreemptSignal: c.PreemptSignal, PreemptGrace: c.PreemptGrace, MaxGrace: c.MaxGrace,
		Moves: c.Sched.Moves,
	}
}

// refreshAttempt keeps what is remembered of the current attempt in step with the record and the job.
func refreshAttempt(j *state.Job) {
	token := ""
	if j.Record != nil {
		token = j.Record.Current.Token
	}
	if token != j.MemoryToken || j.SpareSecret == "" {
		j.Memory, j.MemoryToken, j.Placing, j.AskedClients = life.NewMemory(rand.Text()), token, nil, false
	}
	if j.IsCurrentAdmission(j.Job) {
		j.Admitted = j.Job
	}
	if !j.MissesJobOrMember() {
		j.MissingSince = time.Time{}
	} else if j.MissingSince.IsZero() {
		j.MissingSince = j.Now
	}
	if j.Placing != nil && !j.Admitting() && !awaitsPlacement(j) {
		j.Placing = nil
	}
}

// awaitsPlacement reports whether Nomad may still place some members of the last admission.
func awaitsPlacement(j *state.Job) bool {
	var groups []string
	switch {
	case !j.HasSpec() || j.Record == nil:
	case j.Record.Phase == record.Starting:
		// That includes an admission which seemed to fail, and may yet arrive.
		for _, group := range j.Spec().Groups {
			groups = append(groups, group.Name)
		}
	case j.Phase() == record.Running:
		groups = j.Record.Current.Growing
	}
	placed := 0
	for _, group := range groups {
		placed += len(j.PlacedAllocs(group))
	}
	return len(groups) > 0 && placed < len(j.Placing.Members)
}

// refreshVetting forgets what Nomad has said of an earlier submission, or too long ago.
func refreshVetting(j *state.Job) {
	v := &j.Vetting
	switch {
	case !j.HasSpec():
	case v.Spec != j.Spec() || v.Resubmitted != j.Resubmitted:
		*v = state.Vetting{Spec: j.Spec(), Resubmitted: j.Resubmitted}
	case v.Verdict != nil && !j.Now.Before(v.Verdict.Expires):
		v.Verdict = nil
	}
}

func (t *jobTable) noteWakes(j *state.Job) {
	if !j.Managed {
		return
	}
	t.wakeJobAt(j.Key, j.Wake())
	if j.HasSpec() && j.Phase() == record.Queued {
		for _, after := range j.Job.Spec.Options.After {
			if after.Delay > 0 {
				t.wakeJobAt(j.Key, t.AwaitedStart(j, after).Add(after.Delay))
			}
		}
	}
	if j.Failure != nil {
		t.wakeJobAt(j.Key, j.Failure.RetryAt)
	}
	if j.Vetting.Verdict != nil {
		t.wakeJobAt(j.Key, j.Vetting.Verdict.Expires)
	}
}

// noteDependencies has a job that may be in line looked at whenever one that it depends on is.
func (t *jobTable) noteDependencies(j *state.Job) {
	for _, key := range t.dependsOn[j.Key] {
		removeFrom(t.dependents, key, j.Key)
	}
	delete(t.dependsOn, j.Key)
	if !j.HasSpec() || j.Phase() == record.Running {
		return
	}
	awaited := j.Job.Spec.Options.AfterMembers
	if j.Phase() != record.Split {
		awaited = slices.Concat(awaited, j.Job.Spec.Options.After)
	}
	for _, after := range awaited {
		ids := []string{after.Job}
		if array, _, isTask := jobspec.ParseTaskID(after.Job); isTask {
			ids = append(ids, array)
		}
		for _, id := range ids {
			key := jobspec.Key{Namespace: j.Key.Namespace, ID: id}
			t.dependsOn[j.Key] = append(t.dependsOn[j.Key], key)
			addTo(t.dependents, key, j.Key)
		}
	}
}

// describeNodes makes the cluster anew, and logs each GPU whose trouble is new.
func (t *jobTable) describeNodes() {
	known := map[string]string{}
	for _, node := range t.Nodes {
		for _, gpu := range node.GPUs {
			if gpu.Trouble != "" {
				known[gpu.UUID] = gpu.Trouble
			}
		}
	}
	t.Nodes = t.mirror.Nodes()
	nodes := slices.SortedFunc(maps.Values(t.Nodes), func(a, b *nomad.Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	var levels []string
	for _, level := range t.Config.Levels {
		levels = append(levels, level.Attribute)
	}
	t.Cluster = fit.NewCluster(nodes, levels)
	for _, node := range nodes {
		for _, gpu := range node.GPUs {
			if gpu.Trouble != "" && gpu.Trouble != known[gpu.UUID] {
				t.log.Warn("a GPU gets no new work", "node", node.Name, "gpu", gpu.UUID, "cause", gpu.Trouble)
			}
		}
	}
}
