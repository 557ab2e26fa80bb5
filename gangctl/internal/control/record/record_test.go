package record

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/gate"
)

func fixture(t testing.TB, name string) string {
	stored, err := os.ReadFile("testdata/" + name + ".json")
	require.NoError(t, err)
	return string(stored)
}

func encode(t testing.TB, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestStoredFormatsOpenWhole(t *testing.T) {
	for name, target := range map[string]any{
		"record-v1": &Record{}, "family-v1": &Record{}, "history-v1": &page{}, "usage-v1": &Usage{}, "workload-v1": &Workload{},
	} {
		require.NoError(t, decode(fixture(t, name), 1, target), name)
		require.JSONEq(t, fixture(t, name), encode(t, target), name)
	}
	r, err := Decode(fixture(t, "record-v1"))
	require.NoError(t, err)
	require.Equal(t, []Member{{"aaaaaaaa-aaaa", true}, {"bbbbbbbb-bbbb", false}}, r.Current.Groups[0].Members)
	r, err = Decode(fixture(t, "family-v1"))
	require.NoError(t, err)
	require.Equal(t, []bool{true, false, true}, []bool{r.DerivedJobs.Succeeded.Has(0), r.DerivedJobs.Succeeded.Has(1), r.DerivedJobs.Succeeded.Has(2)})
}

// The fixtures were written by the code that still stored the API's types.
func TestStoredBytesStayTheSame(t *testing.T) {
	for name, target := range map[string]any{
		"record-v2-every-field": &Record{}, "record-v1-empty-fields": &Record{}, "usage-v1-every-field": &Usage{},
	} {
		require.NoError(t, decode(fixture(t, name), recordVersion, target), name)
		require.Equal(t, fixture(t, name), encode(t, target)+"\n", name)
	}
}

func TestStoredWordsStayTheSame(t *testing.T) {
	require.Equal(t, "[queued starting running stopping split done]", fmt.Sprint([]Phase{Queued, Starting, Running, Stopping, Split, Done}))
	require.Equal(t, "[succeeded failed cancelled]", fmt.Sprint([]Outcome{Succeeded, Failed, Cancelled}))
	require.Equal(t, "[preparing releasing]", fmt.Sprint([]Stage{Preparing, Releasing}))
	require.Equal(t, "[setback stalled failure restarted displaced preempted changed resubmitted]", fmt.Sprint([]Cause{
		PlacementFailed, PreparationFailed, MemberFailed, RestartRequested, Displaced, Preempted, JobspecChanged, Resubmitted,
	}))
	require.Equal(t, "[paused requeued]", fmt.Sprint([]Cause{Paused, Requeued}))
}

// overwrite sets all that can be reached from a value to zero, except what Clone may share. It fails
// at a field that is zero already, so that a new field must be given a value in the fixture.
func overwrite(t *testing.T, v reflect.Value, path string) {
	require.False(t, v.IsZero(), "the fixture has no %s", path)
	switch v.Interface().(type) {
	case time.Time, *PreviousRoom, *LaterTask, Overrides:
		v.SetZero()
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		overwrite(t, v.Elem(), path)
	case reflect.Struct:
		for field, value := range v.Fields() {
			overwrite(t, value, path+"."+field.Name)
		}
	case reflect.Slice:
		overwrite(t, v.Index(0), path)
	case reflect.Map:
		v.Clear()
	default:
		v.SetZero()
	}
}

func TestNoChangeToACloneReachesTheRecord(t *testing.T) {
	r, err := Decode(fixture(t, "record-v2-every-field"))
	require.NoError(t, err)
	r.BeganPaused, r.DependencyStarts = true, map[string]time.Time{"earlier": r.Submitted}
	r.Current.Signal, r.Current.EndCause = 9, EndedByMemory
	r.Index, r.SpecSince, r.Current.Promise.CreateIndex, r.Current.OwnHoldVersion = 1, 1, 1, 1
	r.Owner = Owner{User: "alice", Unverified: true}
	r.Changes = []Change{{Time: r.Submitted, User: "bob", Action: "update", Detail: "priority 60"}}
	r.Run, r.Code, r.RanEarlier, r.Paused, r.Announced = "run", "code", 1, r.Changes[0], r.Changes[0]
	r.ParentRun = "parent"
	r.Tasks, r.Later = Tasks{Cancelled: BitSet{1}, Paused: BitSet{2}, Pause: r.Changes[0]}, &LaterTask{}
	r.Current.LastTask, r.DerivedJobs.SuccessesCopied = true, r.Submitted
	r.IdleRequeues, r.Current.IdleWarning = IdleRequeues{Count: 1, Last: r.Submitted}, IdleWarning{At: r.Submitted, Text: "idle", Action: "stop"}
	r.Current.QueueWalltime, r.Overrides.Grant = 1, WalltimeGrant{Queue: "queue", Walltime: 1}
	to := []Place{{Group: 1, Variant: 1, Node: "node", GPUs: []PlacedGPU{{UUID: "GPU-1", Milli: 1}}}}
	r.Move, r.Moves, r.WalltimeUsed = &Move{To: to, KeepUntil: r.Submitted}, 1, 1
	r.DerivedJobs.Moved = []MovedReplica{{
		Group: "a", Number: 1, GroupTag: "a", Tag: "b", Moves: 1, NextTag: "c", To: to, Since: r.Submitted, Deadline: r.Submitted,
		Reason: "room", Promise: r.Current.Promise, LeavingTag: "d", RetryAt: r.Submitted,
	}}
	r.AddSubmission(Submission{Fingerprint: "spec", Code: "code", Size: 1, Owner: r.Owner})
	r.DerivedJobs.FirstStart, r.DerivedJobs.RequeueIndex = r.Submitted, 1
	r.DerivedJobs.SettledArrays, r.DerivedJobs.SucceededIndexes = []string{"prepare"}, "0-2"
	r.DerivedJobs.ExitCodes.Add(0, 1, 2)
	r.DerivedJobs.ExitCodes.Add(1, 2, 2)
	before := encode(t, r)
	overwrite(t, reflect.ValueOf(r.Clone()), "Record")
	require.Equal(t, before, encode(t, r))
}

func TestSavingLeavesTheGivenRecordAlone(t *testing.T) {
	_, store := newVariableServer(t)
	given := &Record{ID: "train", Phase: Queued}
	saved, err := store.Save(t.Context(), given)
	require.NoError(t, err)
	require.Equal(t, &Record{ID: "train", Phase: Queued}, given)
	loaded, err := store.Load(t.Context(), given.Key())
	require.NoError(t, err)
	require.Equal(t, loaded, saved)
}

func TestANewerFormatIsRefused(t *testing.T) {
	_, err := Decode(`{"version":99,"phase":"running"}`)
	require.ErrorContains(t, err, "format 99 is unknown")
}

// An older controller leaves a job alone whose record it can't read, and would otherwise run a paused one.
func TestOnlyAPausedRecordIsKeptFromOlderControllers(t *testing.T) {
	_, store := newVariableServer(t)
	r := &Record{ID: "train", Phase: Queued, Owner: Owner{User: "alice"}}
	for _, step := range []struct {
		pause   Change
		version int
	}{{Change{}, 1}, {Change{Action: ActionPause}, 3}, {Change{}, 1}} {
		r.Paused = step.pause
		_, err := store.Save(t.Context(), r)
		require.NoError(t, err)
		r, err = store.Load(t.Context(), r.Key())
		require.NoError(t, err)
		require.Equal(t, step.version, r.Version)
		require.Equal(t, step.pause, r.Paused)
	}
}

func TestARecordOfAnOlderReleaseHasASteadyRunAndNoOwner(t *testing.T) {
	r, err := Decode(fixture(t, "record-v1"))
	require.NoError(t, err)
	later := r.Clone()
	later.Phase, later.Attempt, later.Index = Done, r.Attempt+1, 99
	require.Equal(t, r.RunID(), later.RunID())
	require.Zero(t, r.Owner)
	require.Equal(t, r.Fingerprint, r.LatestSubmission().Fingerprint)
}

func TestImpossibleRanksAreRefused(t *testing.T) {
	for _, ranks := range []string{"[0]", "[0,-1]", "[0,2048]"} {
		_, err := Decode(`{"version":2,"phase":"running","current":{"groups":[{"members":["a","b"],"ranks":` + ranks + `}]}}`)
		require.ErrorContains(t, err, "without a possible rank")
	}
}

func TestTheLargestRecordsFitAVariable(t *testing.T) {
	const variableSize = 64 << 10
	gang := &Record{PastAttempts: slices.Repeat([]PastAttempt{{Reason: strings.Repeat("x", 500)}}, 10)}
	gang.Current.Groups = []Group{{Members: slices.Repeat([]Member{{"aaaaaaaa-aaaa", true}}, gate.MaxMembers)}}
	gang.Current.Groups[0].Ranks = slices.Repeat([]int{gate.MaxMembers - 1}, gate.MaxMembers)
	array := &Record{DerivedJobs: &DerivedJobs{}}
	array.DerivedJobs.Succeeded.Add(jobspec.MaxIndependent)
	array.DerivedJobs.Failed.Add(jobspec.MaxIndependent)
	for code := range 1000 {
		array.DerivedJobs.ExitCodes.Add(jobspec.MaxIndependent-1-code, code, jobspec.MaxIndependent)
	}
	for _, r := range []*Record{gang, array} {
		r.Owner, r.Reason = Owner{User: strings.Repeat("x", 256)}, strings.Repeat("x", 500)
		for i := range 100 {
			r.AddChange(Change{Time: time.Now(), User: r.Owner.User, Action: ActionUpdate, Detail: r.Reason})
			r.AddSubmission(Submission{Fingerprint: fmt.Sprintf("%064d", i), Code: fmt.Sprintf("%032d", i), Size: 1, Owner: r.Owner})
		}
		r.Paused, r.Announced = r.Changes[0], r.Changes[0]
	}
	var history page
	require.NoError(t, decode(fixture(t, "history-v1"), 1, &history))
	history.Endings[0].Reason = strings.Repeat("<", 500)
	history = page{}.withEndings(slices.Repeat(history.Endings, endingsPerPage), endingsPerPage)
	for _, value := range []any{gang, array, history} {
		require.Less(t, len(encode(t, value)), variableSize)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(fixture(f, "record-v1"))
	f.Add(fixture(f, "family-v1"))
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := Decode(text); err == nil {
			require.Equal(t, r, r.Clone())
		}
	})
}
