package history

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
	"caravan/internal/postgrestest"
)

// TestStore runs each case on both databases, with one PostgreSQL server for all.
func TestStore(t *testing.T) {
	server := postgrestest.Start(t)
	for name, test := range map[string]func(*testing.T, Options){
		"a run with its attempts":           testRunWithAttempts,
		"an array":                          testArray,
		"the time run of a parent":          testTimeRunOfParents,
		"entries are merged":                testMerging,
		"lists":                             testLists,
		"a bill with prices":                testBillWithPrices,
		"Slurm's jobs":                      testSlurmRuns,
		"random bills":                      testRandomBills,
		"series agree with bills":           testSeriesAgreeWithBills,
		"a timeline":                        testTimeline,
		"a run's use over time":             testRunUse,
		"searches":                          testSearch,
		"any text":                          testAnyText,
		"retention":                         testRetention,
		"several controllers at once":       testSeveralAtOnce,
		"migrations":                        testMigrations,
		"what version 1 stored opens whole": testVersion1,
	} {
		t.Run(name+"/sqlite", func(t *testing.T) { test(t, Options{Path: filepath.Join(t.TempDir(), "odd ?#% name", "history.db")}) })
		t.Run(name+"/postgres", func(t *testing.T) { test(t, Options{URL: server.NewDatabase()}) })
	}
	t.Run("postgres fails", func(t *testing.T) { testPostgresFails(t, server) })
}

func open(t testing.TB, options Options) *Store {
	s := New(options)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// at returns a time that is some hours into November 2026.
func at(hours float64) time.Time {
	return time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(hours * float64(time.Hour)))
}

var (
	now = at(1000)
	lab = []string{"lab"}
)

// job returns the entries of a run that succeeded with one member on one H100.
func job(id, user string, from, until float64) (Run, Attempt) {
	return Run{
			ID: "run-" + id, Revision: 1, Namespace: "lab", Job: id, Name: "train", Type: "batch", User: user, Queue: "research",
			Size: 1, GPUMilli: 1000, State: "succeeded", Submitted: at(from), Started: at(from), Ended: at(until),
		}, Attempt{
			Run: "run-" + id, ID: "1", Revision: 1, Number: 1, Namespace: "lab", Job: id, User: user, Queue: "research",
			Started: at(from), Ended: at(until), Cause: "succeeded", Members: []Member{{
				AllocID: "alloc-" + id, Revision: 1, Group: "main", Node: "node-1", Booked: at(from), Released: at(until), Status: "complete",
				ExitCode: new(0), GPUs: []Share{{"GPU-1", "H100", 1000}},
			}},
		}
}

func batchOf(run Run, attempts ...Attempt) Batch { return Batch{Runs: []Run{run}, Attempts: attempts} }

func jobBatch(id, user string, from, until float64) Batch {
	run, attempt := job(id, user, from, until)
	return batchOf(run, attempt)
}

func write(t testing.TB, s *Store, batches ...Batch) {
	t.Helper()
	for _, batch := range batches {
		require.NoError(t, s.Write(t.Context(), batch))
	}
}

func runOf(t *testing.T, s *Store, id string) report.Run {
	t.Helper()
	run, err := s.Run(t.Context(), report.RunQuery{Namespace: "lab", ID: id}, now)
	require.NoError(t, err)
	return run
}

// booked returns the booked hours of each line of a bill, by what the line is about.
func booked(t *testing.T, s *Store, query report.HistoryQuery) map[string]float64 {
	t.Helper()
	hours := map[string]float64{}
	for _, line := range billLines(t, s, query) {
		hours[strings.TrimSpace(line.Job+" "+line.User+line.Queue+line.Model)] += math.Round(line.Booked*1e4) / 1e4
	}
	return hours
}

func billLines(t *testing.T, s *Store, query report.HistoryQuery) (lines []report.BillLine) {
	t.Helper()
	for query.Limit = 7; ; {
		bill, err := s.Bill(t.Context(), lab, query, nil, now)
		require.NoError(t, err)
		lines = append(lines, bill.Lines...)
		if query.After = bill.Next; query.After == "" {
			return lines
		}
	}
}

var byUser = report.HistoryQuery{By: report.ByUser}

// retriedJob failed once, with output, and then succeeded.
func retriedJob() Batch {
	run, second := job("retried", "alice", 23, 25)
	_, first := job("retried", "alice", 20, 21)
	run.Submitted, run.Started, run.Restarts, run.Command = at(19), at(20), 1, []string{"python", "train.py"}
	run.Jobspec, run.Changes = []byte(`{"ID":"retried"}`), []Change{{at(22), "bob", "update", "priority 60"}}
	first.Cause, first.Reason = "failure", "rank 0 exited with 3"
	m := &first.Members[0]
	m.AllocID, m.ExitCode, m.Status, m.Stdout, m.Stderr = "alloc-first", new(3), "failed", []byte("step 1\x00\xff"), []byte("out of memory")
	second.ID, second.Number, second.Members[0].Utilisation = "2", 2, new(0.25)
	return batchOf(run, second, first)
}

func testRunWithAttempts(t *testing.T, options Options) {
	s := open(t, options)
	write(t, s, retriedJob(), retriedJob())
	checkRetriedJob(t, s)

	for _, query := range []report.RunQuery{{Namespace: "other", Run: "run-retried"}, {Namespace: "lab", Name: "train", User: "bob"}, {Namespace: "lab", ID: "train"}} {
		_, errRun := s.Run(t.Context(), query, now)
		_, errOutput := s.Output(t.Context(), query)
		_, errJobspec := s.Jobspec(t.Context(), query)
		assert.Equal(t, []error{ErrNotFound, ErrNotFound, ErrNotFound}, []error{errRun, errOutput, errJobspec}, query)
	}
	assert.NoError(t, s.Problem())

	write(t, s, jobBatch("later", "bob", 30, 31))
	for user, want := range map[string]string{"": "later", "alice": "retried"} {
		run, err := s.Run(t.Context(), report.RunQuery{Namespace: "lab", Name: "train", User: user}, now)
		require.NoError(t, err)
		assert.Equal(t, want, run.ID)
	}
}

func checkRetriedJob(t *testing.T, s *Store) {
	run := runOf(t, s, "retried")
	assert.Equal(t, []any{"alice", report.Succeeded, 2, 1, 3 * 3600.0}, []any{run.User, run.State, run.Attempt, run.Restarts, run.RunSeconds})
	assert.Equal(t, []string{"python", "train.py"}, run.Command)
	assert.Equal(t, report.GPUHours{Booked: 3, Sampled: 2, Used: new(0.5)}, run.GPUHours)
	assert.Equal(t, []report.Change{{Time: at(22), User: "bob", Action: "update", Detail: "priority 60"}}, run.Changes)
	require.Len(t, run.Attempts, 2)
	assert.Equal(t, []any{"failure", new(3)}, []any{run.Attempts[0].Cause, run.Attempts[0].Members[0].ExitCode})
	assert.Equal(t, run.Attempts[1].Members, run.Members)
	require.Len(t, run.Bookings, 2)
	assert.Equal(t, []report.BookedGPU{{UUID: "GPU-1", Model: "H100", Milli: 1000}}, run.Bookings[0].GPUs)
	assert.Equal(t, report.GPUHours{Booked: 1}, run.Bookings[0].GPUHours)

	query := report.RunQuery{Namespace: "lab", Run: run.Run}
	output, err := s.Output(t.Context(), query)
	require.NoError(t, err)
	assert.Equal(t, []report.Output{{Job: "retried", Attempt: 1, AllocID: "alloc-first", Ended: at(21), Stdout: []byte("step 1\x00\xff"), Stderr: []byte("out of memory")}}, output)
	jobspec, err := s.Jobspec(t.Context(), query)
	require.NoError(t, err)
	assert.JSONEq(t, `{"ID":"retried"}`, string(jobspec))
	assert.Equal(t, map[string]float64{"alice": 3}, booked(t, s, report.HistoryQuery{By: report.ByUser, User: "alice"}))
}

// array has members that ran for an hour each, of which 1 and 3 failed.
func array() Batch {
	parent, _ := job("sweep", "bob", 0, 5)
	parent.State, parent.Size, parent.FailedIndexes, parent.Jobspec = "failed", 4, "1,3", []byte(`{"ID":"sweep"}`)
	batch := batchOf(parent)
	for i := range 4 {
		run, attempt := job(fmt.Sprint("sweep/", i), "bob", float64(i), float64(i+1))
		run.ParentJob, run.ParentRun, run.ArrayIndex, attempt.ParentJob, attempt.Members[0].Rank = "sweep", parent.ID, &i, "sweep", i
		if i%2 == 1 {
			run.State, run.ExitCode, attempt.Members[0].Stderr = "failed", 10+i, []byte("failed")
		}
		batch.Runs, batch.Attempts = append(batch.Runs, run), append(batch.Attempts, attempt)
	}
	return batch
}

func testArray(t *testing.T, options Options) {
	s := open(t, options)
	write(t, s, array())
	checkArray(t, s)
}

// Each parent waits for an hour, and has derived jobs that run from 1 to 3 and from 2 to 5.
func testTimeRunOfParents(t *testing.T, options Options) {
	s := open(t, options)
	for kind, hours := range map[string]float64{"array": 4, "service": 4, "launch": 5} {
		parent, _ := job(kind, "bob", 0, 5)
		if kind == "service" {
			parent.Type = kind
		}
		write(t, s, batchOf(parent))
		assert.Zero(t, runOf(t, s, kind).RunSeconds, kind)
		for i, until := range []float64{3, 5} {
			run, attempt := job(fmt.Sprint(kind, i), "bob", float64(i+1), until)
			run.ParentJob, run.ParentRun, attempt.Number = kind, parent.ID, i+1
			if kind == "array" {
				run.ArrayIndex = &i
			}
			write(t, s, batchOf(run, attempt))
		}
		run := runOf(t, s, kind)
		assert.Equal(t, []any{2, hours * 3600}, []any{run.Attempt, run.RunSeconds}, kind)
	}
}

func checkArray(t *testing.T, s *Store) {
	run := runOf(t, s, "sweep")
	assert.Equal(t, []report.FailedMember{{Index: 1, ExitCode: 11}, {Index: 3, ExitCode: 13}}, run.FailedMembers)
	assert.Equal(t, &report.Parts{Total: 4, Succeeded: 2, Failed: 2}, run.Parts)
	assert.Equal(t, []any{"1,3", 4.0, 5 * 3600.0, 4}, []any{run.FailedIndexes, run.Booked, run.RunSeconds, len(run.Members)})
	assert.Equal(t, 1, run.Attempt)
	output, err := s.Output(t.Context(), report.RunQuery{Namespace: "lab", ID: "sweep"})
	require.NoError(t, err)
	require.Len(t, output, 2)
	assert.Equal(t, []int{1, 3}, []int{output[0].Rank, output[1].Rank})
	bobs := report.HistoryQuery{User: "bob", Limit: 10}
	assert.Equal(t, []string{"sweep"}, listed(t, s, bobs))
	workload, err := s.Workload(t.Context(), lab, bobs, now)
	require.NoError(t, err)
	require.Len(t, workload.Runs, 1)
	assert.Len(t, workload.Runs[0].Bookings, 4)
	assert.JSONEq(t, `{"ID":"sweep"}`, string(workload.Runs[0].Jobspec))
	bobs.By = report.ByJob
	assert.Equal(t, map[string]float64{"sweep bob": 4}, booked(t, s, bobs))
}

func testMerging(t *testing.T, options Options) {
	s := open(t, options)
	started, running := job("a", "accessor", 990, 0)
	started.State, started.Ended, started.Jobspec, running.Ended = "running", time.Time{}, []byte("1"), time.Time{}
	running.Members[0].Released, running.Members[0].Rank, running.Members[0].Seen = time.Time{}, 5, at(992)
	write(t, s, Batch{Attempts: []Attempt{running}}, batchOf(started), jobBatch("ended", "", 0, 0))
	assert.Equal(t, map[string]float64{"accessor": 10}, booked(t, s, byUser), "a running member counts until now")
	unfinished, err := s.Unfinished(t.Context())
	require.NoError(t, err)
	withoutJobspec := started
	withoutJobspec.Jobspec = nil
	assert.Equal(t, batchOf(withoutJobspec, running), unfinished)

	named := running
	named.Revision, named.User, named.Members = 2, "alice", nil
	write(t, s, Batch{Attempts: []Attempt{named}})
	assert.Equal(t, map[string]float64{"alice": 10}, booked(t, s, byUser), "the members follow their attempt's payer")

	// A new leader knows little, and takes the member for one of another attempt.
	ended := Run{ID: started.ID, Revision: 3, Namespace: "lab", Job: "a", State: "failed", Submitted: at(992), Started: at(992), Ended: at(993)}
	other := Attempt{Run: started.ID, ID: "other", Namespace: "lab", Job: "a", Ended: at(993), Members: []Member{
		{AllocID: "alloc-a", Revision: 3, Rank: -1, Booked: at(991), Released: at(993)},
	}}
	named.Ended = at(993)
	write(t, s, batchOf(ended, other, named), batchOf(started, running))
	assert.Equal(t, map[string]float64{"alice": 3}, booked(t, s, byUser))
	run := runOf(t, s, "a")
	assert.Equal(t, []any{report.Failed, "train", "accessor", at(990), at(990)}, []any{run.State, run.Name, run.User, run.Submitted, run.Started})
	require.Len(t, run.Bookings, 1)
	assert.Equal(t, []any{5, "node-1", 1}, []any{run.Bookings[0].Rank, run.Bookings[0].Node, run.Bookings[0].Attempt})
	unfinished, err = s.Unfinished(t.Context())
	require.NoError(t, err)
	assert.Equal(t, Batch{}, unfinished)

	running.Members[0].Revision = 4
	write(t, s, Batch{Attempts: []Attempt{running}})
	assert.Equal(t, map[string]float64{"alice": 10}, booked(t, s, byUser), "a member's node came back")

	// Nomad gives up a member that never started, and changes it again when its node is back.
	for revision, hour := range []float64{100, 150} {
		run, attempt := job("never", "bob", hour, hour)
		attempt.Members[0].Revision, attempt.Members[0].Provisional = uint64(revision+1), true
		write(t, s, batchOf(run, attempt))
	}
	assert.Zero(t, booked(t, s, byUser)["bob"])
}

func listed(t *testing.T, s *Store, query report.HistoryQuery) (ids []string) {
	t.Helper()
	for query.Limit = 2; ; {
		page, err := s.List(t.Context(), lab, query, now)
		require.NoError(t, err)
		for _, run := range page.Runs {
			ids = append(ids, run.ID)
		}
		if query.After = page.Next; query.After == "" {
			return ids
		}
	}
}

func testLists(t *testing.T, options Options) {
	s := open(t, options)
	running, hidden, failed := jobBatch("running", "bob", 1, 0), jobBatch("hidden", "alice", 5, 6), jobBatch("failed", "alice", 10, 11)
	running.Runs[0].State, running.Runs[0].Ended = "running", time.Time{}
	hidden.Runs[0].Namespace, hidden.Attempts[0].Namespace = "secret", "secret"
	failed.Runs[0].State, failed.Runs[0].Queue = "failed", "urgent"
	write(t, s, running, hidden, failed, jobBatch("a", "alice", 2, 3), jobBatch("b", "bob", 2, 8), jobBatch("c", "alice", 2, 4))
	for want, query := range map[string]report.HistoryQuery{
		"failed c b a running": {},
		"failed c a":           {User: "alice"},
		"failed":               {Queue: "urgent"},
		"failed running":       {States: []string{"running", "failed"}},
		"b running":            {Since: at(5), Until: at(10)},
		"":                     {User: "' OR ''='"},
	} {
		assert.Equal(t, want, strings.Join(listed(t, s, query), " "))
	}
	assert.Equal(t, map[string]float64{"alice": 4, "bob": 6}, booked(t, s, byUser))
	names, err := s.Namespaces(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"lab", "secret"}, names)
	_, err = s.List(t.Context(), lab, report.HistoryQuery{Limit: 1, After: "nonsense"}, now)
	assert.ErrorIs(t, err, ErrBadCursor)

	const week = 7 * 24
	write(t, s, array(), jobBatch("week", "bob", 500-week, 500), jobBatch("longer", "bob", 499-week, 500), jobBatch("long", "bob", 20, 600),
		jobBatch("over", "bob", 21, 499), jobBatch("new", "bob", 501, 502))
	assert.Equal(t, []string{"new", "week", "longer", "long", "running"}, listed(t, s, report.HistoryQuery{Since: at(500)}))
}

func testBillWithPrices(t *testing.T, options Options) {
	s := open(t, options)
	mixed := jobBatch("mixed", "alice", -2, 46)
	mixed.Attempts[0].Members[0].GPUs = []Share{{"1", "H100", 500}, {"2", "H100", 250}, {"3", "T4", 1000}}
	idle := jobBatch("idle", "bob", 1, 2)
	idle.Attempts[0].Members[0].Utilisation = new(0.0)
	write(t, s, mixed, idle)
	query := report.HistoryQuery{By: report.ByUser, Since: at(0), Until: at(40)}
	bill, err := s.Bill(t.Context(), lab, query, Prices{"H100": 2}, now)
	require.NoError(t, err)
	assert.Equal(t, []report.BillLine{
		{BillSubject: report.BillSubject{User: "alice"}, GPUHours: report.GPUHours{Booked: 70}, Cost: new(60.0), UnpricedModels: []string{"T4"}},
		{BillSubject: report.BillSubject{User: "bob"}, GPUHours: report.GPUHours{Booked: 1, Sampled: 1, Used: new(0.0)}, Cost: new(2.0)},
	}, bill.Lines)
	bill, err = s.Bill(t.Context(), lab, query, Prices{"H100": 2, "*": 0.5}, now)
	require.NoError(t, err)
	assert.Equal(t, new(80.0), bill.Lines[0].Cost)
}

// testRandomBills sends each job's start and end in any order and more than once, and compares bills with plain sums.
func testRandomBills(t *testing.T, options Options) {
	s, random := open(t, options), rand.New(rand.NewPCG(1, 2))
	var final, sent []Attempt
	for i := range 60 {
		from := random.Float64() * 900
		_, a := job(fmt.Sprint(i), fmt.Sprint("user", random.IntN(3)), from, from+random.Float64()*random.Float64()*100)
		a.Queue, a.ParentJob = fmt.Sprint("queue", random.IntN(2)), []string{"", "", "array"}[random.IntN(3)]
		m := a.Members[0]
		m.GPUs = []Share{{"1", "H100", 1 + random.IntN(1000)}, {"2", []string{"H100", "T4"}[random.IntN(2)], 1000}}
		start, end := a, a
		start.Members, start.Queue = []Member{m}, "first"
		start.Members[0].Released = time.Time{}
		m.Revision, m.Utilisation = 2, []*float64{nil, new(random.Float64())}[random.IntN(2)]
		end.Revision, end.Members = 2, []Member{m}
		if i%10 == 0 {
			end = start
		}
		final, sent = append(final, end), append(sent, start, start, end, end)
	}
	random.Shuffle(len(sent), func(i, j int) { sent[i], sent[j] = sent[j], sent[i] })
	for len(sent) > 0 {
		n := min(len(sent), 1+random.IntN(50))
		write(t, s, Batch{Attempts: sent[:n]})
		sent = sent[n:]
	}
	for i := range 40 {
		since, length := random.Float64()*1000, 1+random.Float64()*random.Float64()*900
		if i%3 == 0 {
			since, length = 24*math.Floor(since/24), 24*math.Ceil(length/24)
		}
		query := report.HistoryQuery{By: report.BillGroupings()[i%4], Since: at(since), Until: at(since + length)}
		want, lines := plainBill(final, query), billLines(t, s, query)
		require.Len(t, lines, len(want), query)
		for _, line := range lines {
			assert.InDelta(t, want[line.BillSubject][0], line.Booked, 1e-6, query)
			assert.InDelta(t, want[line.BillSubject][1], line.Sampled, 1e-6, query)
			if assert.Equal(t, line.Sampled > 0, line.Used != nil) && line.Used != nil {
				assert.InDelta(t, want[line.BillSubject][2], *line.Used, 1e-6, query)
			}
		}
	}
}

// plainBill returns the booked, sampled and used hours.
func plainBill(attempts []Attempt, query report.HistoryQuery) map[report.BillSubject][3]float64 {
	sums := map[report.BillSubject][3]float64{}
	for _, a := range attempts {
		m := a.Members[0]
		until := min(query.Until.UnixNano(), now.UnixNano())
		if !m.Released.IsZero() {
			until = min(until, m.Released.UnixNano())
		}
		hours := time.Duration(until - max(query.Since.UnixNano(), m.Booked.UnixNano())).Hours()
		if a.ParentJob != "" {
			a.Job = a.ParentJob
		}
		for _, share := range m.GPUs {
			subject := map[string]report.BillSubject{
				"user": {User: a.User}, "queue": {Queue: a.Queue}, "model": {Model: share.Model}, "job": {Job: a.Job, Namespace: "lab", User: a.User},
			}[query.By]
			sum, amount := sums[subject], hours*float64(share.Milli)/1000
			sum[0] += amount
			if m.Utilisation != nil {
				sum[1], sum[2] = sum[1]+amount, sum[2]+amount**m.Utilisation
			}
			if hours > 0 {
				sums[subject] = sum
			}
		}
	}
	return sums
}

func testAnyText(t *testing.T, options Options) {
	s, random := open(t, options), rand.New(rand.NewPCG(1, 2))
	// PostgreSQL compresses what it indexes, so only a text without a pattern is too long for it.
	var long strings.Builder
	for range 5000 {
		long.WriteRune(rune(0x4e00 + random.IntN(5000)))
	}
	texts := []string{"nul\x00", "nul\x00\x00", "bad\xff\xfe", `'); DROP TABLE runs; -- \u0000 $1 {text}`, long.String(), long.String() + "x"}
	for _, text := range texts {
		run, attempt := job(text, text, 0, 1)
		run.Name, run.Queue, run.Reason, run.Command, attempt.Queue, attempt.Reason = text, text, text, []string{text}, text, text
		attempt.Members[0].GPUs[0].Model, attempt.Members[0].Utilisation = text, new(math.NaN())
		write(t, s, batchOf(run, attempt), batchOf(run, attempt))
		got := runOf(t, s, text)
		assert.Equal(t, []string{string([]rune(text))}, got.Command)
		assert.Len(t, got.Members, 1)
		assert.Len(t, listed(t, s, report.HistoryQuery{User: text}), 1)
	}
	assert.Len(t, listed(t, s, report.HistoryQuery{}), len(texts))
	for _, by := range report.BillGroupings() {
		lines := billLines(t, s, report.HistoryQuery{By: by})
		assert.Len(t, lines, len(texts))
		for _, line := range lines {
			assert.Equal(t, report.GPUHours{Booked: 1}, line.GPUHours)
		}
	}
	write(t, s, Batch{}, Batch{Runs: []Run{{}}, Attempts: []Attempt{{Members: []Member{{Released: now, GPUs: []Share{{Milli: 1}}}}}}})
}

func testRetention(t *testing.T, options Options) {
	s := open(t, options)
	write(t, s, array(), retriedJob(), jobBatch("old", "carol", 0, 1))
	deleted, err := s.Prune(t.Context(), at(4.5))
	require.NoError(t, err)
	assert.Equal(t, 1, deleted)
	checkArray(t, s)
	checkRetriedJob(t, s)
	bill, err := s.Bill(t.Context(), lab, byUser, nil, now)
	require.NoError(t, err)
	assert.Len(t, bill.Lines, 2)
	assert.Contains(t, bill.Warnings[0], "before 2026-11-01T04:30:00Z are past the history's retention")

	deleted, err = s.Prune(t.Context(), now)
	require.NoError(t, err)
	assert.Equal(t, 6, deleted)
	for _, table := range []string{"runs", "jobspecs", "attempts", "members", "outputs", "charges", "daily_totals"} {
		var rows int
		require.NoError(t, s.open.Load().db.QueryRow("SELECT count(*) FROM "+table).Scan(&rows))
		assert.Zero(t, rows, table)
	}
}
