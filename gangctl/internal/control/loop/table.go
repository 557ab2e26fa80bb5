package loop

import (
	"maps"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

type keySet map[jobspec.Key]bool

// set adds a key, or removes it.
func (s keySet) set(key jobspec.Key, member bool) {
	if member {
		s[key] = true
	} else {
		delete(s, key)
	}
}

// jobTable is the state that the next cycle will publish, with what it takes to look only at the jobs that
// may have changed. Published states share their jobs with it, so a job is changed only through edit.
type jobTable struct {
	state.State
	mirror *nomad.Mirror
	// tokens is set before the first cycle, and never changes afterwards.
	tokens *record.TokenStore
	log    hclog.Logger

	// changed has the jobs that have been edited since the last freeze. They are copies that no published
	// state has, so they may be written to.
	changed keySet
	// changeAll says that something has changed that may concern any job, such as the config.
	changeAll bool
	// everyCycle has the jobs to look at in every cycle, and wakes has when to look at each of the others.
	everyCycle keySet
	wakes      map[jobspec.Key]time.Time
	// derivedIDs has, by parent, the jobs whose IDs have the form of its derived jobs'.
	derivedIDs map[jobspec.Key]keySet
	// dependsOn has the dependencies of each waiting job, and dependents is its inverse.
	dependsOn  map[jobspec.Key][]jobspec.Key
	dependents map[jobspec.Key]keySet
	// singletons has the jobs that are IsWaitingSingleton.
	singletons keySet
	// unrecorded has the index of each job's first change that its record may have yet to follow.
	unrecorded map[jobspec.Key]uint64
	line       waitingLine
	levels     []string
}

func newJobTable(cfg *config.Config, log hclog.Logger) *jobTable {
	t := &jobTable{
		State:  state.State{Jobs: map[jobspec.Key]*state.Job{}, Derived: map[jobspec.Key][]jobspec.Key{}, UnsavedOutcomes: map[jobspec.Key]record.Outcome{}},
		mirror: nomad.NewMirror(), log: log, changed: keySet{}, everyCycle: keySet{}, wakes: map[jobspec.Key]time.Time{},
		derivedIDs: map[jobspec.Key]keySet{}, dependsOn: map[jobspec.Key][]jobspec.Key{}, dependents: map[jobspec.Key]keySet{},
		singletons: keySet{}, unrecorded: map[jobspec.Key]uint64{}, line: waitingLine{newlyWaiting: keySet{}, pastLimit: keySet{}},
	}
	t.setConfig(cfg)
	return t
}

func (t *jobTable) setConfig(cfg *config.Config) {
	t.Config, t.QueueFor, t.changeAll = cfg, cfg.Sched.QueueFinder(), true
	t.HasWalltimes = cfg.Sched.HasWalltimes()
	t.levels, t.Directory.Naming = t.Levels(), cfg.Owners
}

func (t *jobTable) setUnreadable(records []*record.Unreadable) {
	causes := map[string]string{}
	for _, u := range records {
		causes[u.Path] = u.Error()
	}
	if !maps.Equal(causes, t.UnreadableRecords) {
		t.UnreadableRecords, t.changeAll = causes, true
	}
}

// edit returns a job that may be changed until the next freeze, and makes one if there is none. It will
// be looked at in the next cycle at the latest.
func (t *jobTable) edit(key jobspec.Key) *state.Job {
	switch j := t.Jobs[key]; {
	case j == nil:
		t.Jobs[key] = state.NewJob(key)
		if id := t.Jobs[key].DerivedID; id != nil {
			addTo(t.derivedIDs, id.Parent, key)
		}
	case !t.changed[key]:
		t.Jobs[key] = new(*j)
	}
	t.changed[key] = true
	return t.Jobs[key]
}

func addTo(sets map[jobspec.Key]keySet, owner, key jobspec.Key) {
	if sets[owner] == nil {
		sets[owner] = keySet{}
	}
	sets[owner][key] = true
}

func removeFrom(sets map[jobspec.Key]keySet, owner, key jobspec.Key) {
	delete(sets[owner], key)
	if len(sets[owner]) == 0 {
		delete(sets, owner)
	}
}

// wakeJobAt has a job that was looked at in this cycle looked at again at a moment, if that is not zero.
func (t *jobTable) wakeJobAt(key jobspec.Key, at time.Time) {
	if earlier, set := t.wakes[key]; at.After(t.Now) && (!set || at.Before(earlier)) {
		t.wakes[key] = at
	}
}

// nextWake returns zero if no job has one.
func (t *jobTable) nextWake() (first time.Time) {
	for _, at := range t.wakes {
		if first.IsZero() || at.Before(first) {
			first = at
		}
	}
	return first
}

// freeze returns the state as it is now. Later changes to the table leave it as it is.
func (t *jobTable) freeze() *state.State {
	for key := range t.changed {
		j := t.Jobs[key]
		if !j.Managed && !t.mirror.Has(key) {
			t.forget(j)
			continue
		}
		t.everyCycle.set(key, t.needsEveryCycle(j))
	}
	t.changed, t.Index = keySet{}, t.mirror.Index
	frozen := t.State
	frozen.Jobs, frozen.Derived, frozen.UnsavedOutcomes = maps.Clone(t.Jobs), maps.Clone(t.Derived), maps.Clone(t.UnsavedOutcomes)
	return &frozen
}

// needsEveryCycle reports whether a job's facts, or its place in the snapshot, may change although the mirror
// reports no change of it and its wake hasn't come.
func (t *jobTable) needsEveryCycle(j *state.Job) bool {
	switch {
	case !j.Idle(), j.Managed && j.Job != nil && !t.mirror.SeenRegistration(j.Job):
		return true
	case j.Record != nil && j.Record.Phase != record.Done && j.Job == nil, j.Phase() == record.Starting, j.Phase() == record.Stopping:
		return true
	}
	return j.HasSpec() && snapshot.ChangesByItself(j)
}

func (t *jobTable) forget(j *state.Job) {
	delete(t.Jobs, j.Key)
	delete(t.everyCycle, j.Key)
	delete(t.singletons, j.Key)
	if j.DerivedID != nil {
		removeFrom(t.derivedIDs, j.DerivedID.Parent, j.Key)
	}
}

// lagging returns the value of state.State.Lagging. It comes last in a cycle, when all work has begun.
func (t *jobTable) lagging() map[jobspec.Key]uint64 {
	maps.DeleteFunc(t.unrecorded, func(key jobspec.Key, _ uint64) bool {
		j := t.Jobs[key]
		return j == nil || j.LookupIndex == 0 && (j.Work == nil || j.Work.Saves == nil && !j.Work.Admits && !j.Work.Rereads)
	})
	return maps.Clone(t.unrecorded)
}

// noteUnrecorded notes a change to a job in Nomad, if an entry has one that the table's job lacks.
func (t *jobTable) noteUnrecorded(j *state.Job, entry nomad.Entry) {
	var index uint64
	switch {
	case entry.LookupIndex() != 0:
		index = entry.LookupIndex()
	case entry.Job != j.Job && entry.Job != nil:
		index = entry.Job.ModifyIndex
	case entry.Resubmitted != j.Resubmitted:
		index = entry.Resubmitted
	}
	if index != 0 && t.unrecorded[j.Key] == 0 {
		t.unrecorded[j.Key] = index
	}
}
