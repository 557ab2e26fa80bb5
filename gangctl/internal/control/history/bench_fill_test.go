package history

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Writing a million jobs takes many minutes. So the benchmark writes one day's jobs, and has the database copy
// their rows to each day of a year, with other IDs and times.

const (
	filledDays = 365
	// dayMark ends each ID of the day that is copied, and is replaced in the copies.
	dayMark = "@day"
	// longestDays is how many dates the jobs of one day can touch.
	longestDays = 4
	// busiestUser submits a tenth of all jobs. 200 others share the rest.
	busiestUser, usualUser = "busiest", "user-7"
)

var (
	copiedDay = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	yearEnd   = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
)

// randomJobs returns jobs that are submitted within a day, and run for between a minute and two days. A tenth are
// gangs of four, and a twentieth have two attempts.
func randomJobs(random *rand.Rand, count int, day time.Time) (batch Batch) {
	for i := range count {
		id := func() string { return fmt.Sprintf("%016x%s", random.Uint64(), dayMark) }
		submitted := day.Add(24 * time.Hour * time.Duration(i) / time.Duration(count)).Truncate(time.Microsecond)
		run := Run{
			ID: id(), Revision: 1, Namespace: "lab", Job: "train-" + id(), Name: "train", Type: "batch", Size: 1, Priority: 50,
			User: fmt.Sprint("user-", random.IntN(200)), Queue: fmt.Sprint("queue-", random.IntN(5)), State: "succeeded",
			Command:   []string{"python", "train.py", "--config", "configs/large.yaml", "--seed", fmt.Sprint(i)},
			Submitted: submitted, Started: submitted.Add(time.Duration(random.IntN(7200)) * time.Second),
		}
		if i%10 == 0 {
			run.User = busiestUser
		}
		if random.IntN(10) == 0 {
			run.Size = 4
		}
		attempts := 1 + random.IntN(20)/19
		length := time.Duration(60*math.Pow(2880, random.Float64())) * time.Second / time.Duration(attempts)
		share := Share{"GPU-" + id(), []string{"H100", "A100", "L4"}[random.IntN(3)], []int{250, 500, 1000, 1000}[random.IntN(4)]}
		run.Ended, run.GPUMilli = run.Started, run.Size*share.Milli
		for number := 1; number <= attempts; number++ {
			a := Attempt{
				Run: run.ID, ID: fmt.Sprint(number), Revision: 1, Number: number, Namespace: run.Namespace, Job: run.Job, User: run.User, Queue: run.Queue,
				Started: run.Ended, Ended: run.Ended.Add(length), Cause: "succeeded",
			}
			for rank := range run.Size {
				a.Members = append(a.Members, Member{
					AllocID: id(), Revision: 1, Group: "main", Rank: rank, Node: fmt.Sprint("node-", random.IntN(100)), Booked: a.Started, Released: a.Ended,
					Status: "complete", ExitCode: new(0), GPUs: []Share{share}, Utilisation: new(random.Float64()),
				})
			}
			run.Ended, batch.Attempts = a.Ended, append(batch.Attempts, a)
		}
		batch.Runs = append(batch.Runs, run)
	}
	return batch
}

// copiedColumns has each table's columns as a copy gets them. ID stands for an ID of the copy's day, ENTRY for the
// entry with such IDs and that day's dates, and DAYS and MICROS for the time between the two days.
var copiedColumns = map[string]string{
	"runs":     "ID(id), namespace, ID(job), name, parent_run, array_index, owner, queue, state, exit_code, submitted + MICROS, ended + MICROS, ENTRY",
	"attempts": "ID(id), ID(run), number, started + MICROS, ended + MICROS, ENTRY",
	"members":  "ID(alloc_id), ID(attempt), ended + MICROS, ENTRY",
	"charges":  "day + DAYS, ID(alloc_id), model, ID(run), namespace, ID(job), owner, queue, milli, started + MICROS, ended + MICROS, utilisation",
}

var createIndex = regexp.MustCompile(`CREATE INDEX (\w+) [^;]+`)

// fillWithoutIndexes leaves a store with at least so many jobs, and with no index but the primary keys.
func fillWithoutIndexes(b *testing.B, s *Store, jobs int) {
	write(b, s, randomJobs(rand.New(rand.NewPCG(1, 2)), (jobs+filledDays-1)/filledDays, copiedDay))
	var statements []string
	for _, index := range createIndex.FindAllStringSubmatch(strings.Join(migrations, ""), -1) {
		statements = append(statements, "DROP INDEX "+index[1])
	}
	for table, columns := range copiedColumns {
		statements = append(statements, fmt.Sprintf("CREATE TEMPORARY TABLE one_day AS SELECT * FROM %[1]s; DELETE FROM %[1]s", table))
		for i := range filledDays {
			statements = append(statements, fmt.Sprintf("INSERT INTO %s SELECT %s FROM one_day", table, movedTo(yearEnd.AddDate(0, 0, i-filledDays), columns)))
		}
		statements = append(statements, "DROP TABLE one_day")
	}
	inBulk(b, s, append(statements, `DELETE FROM daily_totals`, `INSERT INTO daily_totals SELECT day, namespace, owner, queue, model,
		sum(milli * (ended - started) / 1000), sum(milli * (ended - started) / 1000), CAST(sum(milli * (ended - started) / 1000 * utilisation) AS BIGINT)
		FROM charges GROUP BY 1, 2, 3, 4, 5`)...)
}

func movedTo(day time.Time, columns string) string {
	entry := "ID(entry)"
	for i := range longestDays {
		entry = fmt.Sprintf("replace(%s, '%s', '%s')", entry, copiedDay.AddDate(0, 0, i).Format(time.DateOnly), day.AddDate(0, 0, i).Format(time.DateOnly))
	}
	later := micros(day) - micros(copiedDay)
	columns = strings.NewReplacer("ENTRY", entry, "MICROS", fmt.Sprint(later), "DAYS", fmt.Sprint(later/dayMicros)).Replace(columns)
	return regexp.MustCompile(`ID\((\w+)\)`).ReplaceAllString(columns, fmt.Sprintf("replace($1, '%s', '-%03d')", dayMark, day.YearDay()))
}

func addIndexes(b *testing.B, s *Store) {
	inBulk(b, s, createIndex.FindAllString(strings.Join(migrations, ""), -1)...)
}

// inBulk runs statements with much memory. It then connects anew, so that the store has its own settings again.
func inBulk(b *testing.B, s *Store, statements ...string) {
	c, err := s.connect(b.Context())
	require.NoError(b, err)
	defer s.disconnect(c)
	c.db.SetMaxOpenConns(1)
	first, last := "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -2000000", "PRAGMA journal_mode = WAL"
	if s.dialect == postgresDialect {
		// A server in use does the last by itself.
		first, last = "SET maintenance_work_mem = '1GB'; SET work_mem = '256MB'", "VACUUM ANALYZE"
	}
	for _, statement := range append(append([]string{first}, statements...), last) {
		_, err := c.db.ExecContext(b.Context(), statement)
		require.NoError(b, err, statement)
	}
}
