// These tests show what the commands make of a controller's answers. e2e/history has a real one.
package history

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
)

func TestMain(m *testing.M) {
	time.Local = time.FixedZone("CET", 3600)
	os.Exit(m.Run())
}

// execute runs a command line against a controller that gives the answers of serve. An error among those is a failing database.
func execute(t *testing.T, line string, serve func(report.HistoryQuery) any) (stdout, stderr string, status int) {
	controller := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query, err := report.ParseHistoryQuery(r.URL.Query())
		assert.NoError(t, err)
		answer := serve(query)
		if err, failed := answer.(error); failed {
			http.Error(w, err.Error(), report.StatusNoHistory)
			return
		}
		assert.NoError(t, json.NewEncoder(w).Encode(answer))
	}))
	defer controller.Close()
	var out, errOut strings.Builder
	root := cli.Command{Name: "gangctl", Sub: []cli.Command{Command(), Usage(), Rerun()}}
	status = root.Run(t.Context(), cli.Streams{Out: &out, Err: &errOut}, append(strings.Fields(line), "-address", controller.URL, "-controller", controller.URL))
	return out.String(), errOut.String(), status
}

func TestBadFlagsAreRefusedBeforeAnyRequest(t *testing.T) {
	for line, want := range map[string]string{
		"usage -since 2026-11-31":                   `"2026-11-31" for flag -since: the day is out of range`,
		"usage -since 2026-11-01 -until 2026-11-01": "-since (2026-11-01 00:00:00 CET) must be before -until",
		"usage -by team":                            "not one of user, job, queue, model",
		"usage -json -csv":                          "not both",
		"history -mine -user bob":                   "not both",
		"history -user=":                            "it is empty",
		"history -state queued":                     "not one of running, succeeded, failed, cancelled",
		"history -limit -1":                         "write a whole number",
		"history -since 1d train":                   "name no job",
		"history -run abc train":                    "name one job or one run",
		"rerun -run abc train":                      "name one job, or one run",
		"rerun a b":                                 "name one job",
	} {
		_, stderr, status := execute(t, line, func(report.HistoryQuery) any { return assert.Fail(t, "a request was made", line) })
		assert.Contains(t, stderr, want, line)
		assert.Equal(t, 1, status)
	}
}

func TestAShownCommandMeansTheSameWhenPasted(t *testing.T) {
	words := []string{"plain", "", "it's $HOME", "# one\n\techo 'two' \\n\n", "\x1b1\r\u0085é"}
	line := commandLine(words)
	assert.Equal(t, report.Printable(line), line)
	out, err := exec.CommandContext(t.Context(), "bash", "-c", `printf '%s\0' `+line).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join(words, "\x00")+"\x00", string(out))
}

func TestAMemberWithoutARankShowsNone(t *testing.T) {
	var table, csv strings.Builder
	run := &report.Run{Bookings: []report.Booking{{Attempt: 1, Group: "main", Rank: -1, Node: "node"}}}
	require.NoError(t, showRun(&table, run))
	require.NoError(t, writeBookings(&csv, run))
	assert.Regexp(t, `\n1 +- +node`, table.String())
	assert.Contains(t, csv.String(), "main,,node")
}

// pagesOf serves some runs in pages of 70.
func pagesOf(count int) func(report.HistoryQuery) any {
	return func(query report.HistoryQuery) any {
		var page report.RunPage
		first, _ := strconv.Atoi(query.After)
		for i := first; i < min(count, first+70); i++ {
			page.Runs = append(page.Runs, report.Run{Job: report.Job{ID: fmt.Sprint("job-", i), Reason: "a\n\x1b[2Jb"}})
		}
		if first+70 < count {
			page.Next = strconv.Itoa(first + 70)
		}
		return page
	}
}

func TestAListHasAllPagesOrSaysThatItIsCut(t *testing.T) {
	for line, want := range map[string]int{
		"history": 100, "history -since 7d": 150, "history -limit 0": 150, "history -limit 150": 150, "history -csv": 150, "history -json": 150, "history -json -limit 70": 70,
	} {
		stdout, stderr, status := execute(t, line, pagesOf(150))
		assert.Equal(t, []any{0, want, want < 150}, []any{status, strings.Count(stdout, "job-"), strings.Contains(stderr, "the newest")}, line)
		assert.Equal(t, strings.Contains(line, "-json"), json.Valid([]byte(stdout)), line)
		assert.NotContains(t, stdout, "\x1b")
	}
	for line, want := range map[string]string{"history": "^No jobs", "history -json": `^\[]\n$`, "history -csv": "^id,.*,command\n$"} {
		stdout, _, _ := execute(t, line, pagesOf(0))
		assert.Regexp(t, want, stdout)
	}
}

func TestAFailureOnALaterPageFailsTheCommand(t *testing.T) {
	for _, line := range []string{"history -json", "usage -json -by job"} {
		stdout, stderr, status := execute(t, line, func(query report.HistoryQuery) any {
			if query.After != "" {
				return assert.AnError
			}
			return pagesOf(150)(query)
		})
		assert.Equal(t, 1, status)
		assert.Contains(t, stderr, assert.AnError.Error())
		assert.False(t, json.Valid([]byte(stdout)))
	}
}

func TestABillOfTwoPages(t *testing.T) {
	end := time.Date(2026, 11, 30, 23, 0, 0, 0, time.UTC)
	serve := func(query report.HistoryQuery) any {
		bill := report.Bill{By: query.By, Since: query.Since, Until: end, Namespaces: []string{"lab"}, Next: "more", Warnings: []string{"It lacks jobs."}}
		line := report.BillLine{BillSubject: report.BillSubject{User: "alice"}, GPUHours: report.GPUHours{Booked: 10, Sampled: 8, Used: new(4.0)}, Cost: new(25.0)}
		if query.After != "" {
			assert.Equal(t, end, query.Until, "all pages have the first one's end")
			bill.Next, line = "", report.BillLine{BillSubject: report.BillSubject{User: "@bob"}, GPUHours: report.GPUHours{Booked: 0.5}, UnpricedModels: []string{"T4"}}
		}
		bill.Lines = []report.BillLine{line}
		return bill
	}
	stdout, stderr, _ := execute(t, "usage -since 2026-11-01", serve)
	assert.Equal(t, "Warning: It lacks jobs.\n", stderr)
	assert.Equal(t, `From 2026-11-01 00:00:00 CET until 2026-12-01 00:00:00 CET. Namespaces: lab.

USER   BOOKED GPU-HOURS  USED GPU-HOURS  COST
alice  10                4               25.00
@bob   0.5               unknown         -
Total  10.5              4               25.00
Use was measured for 8 of the booked GPU-hours.
The costs leave out the models that have no price: ["T4"].
`, stdout)

	stdout, _, _ = execute(t, "usage -since 2026-11-01 -csv", serve)
	assert.Equal(t, `user,booked_gpu_hours,sampled_gpu_hours,used_gpu_hours,cost,unpriced_models,since,until
alice,10.000000,8.000000,4.000000,25.000000,,2026-10-31T23:00:00Z,2026-11-30T23:00:00Z
'@bob,0.500000,0.000000,,,T4,2026-10-31T23:00:00Z,2026-11-30T23:00:00Z
`, stdout)

	stdout, _, _ = execute(t, "usage -by user -json", serve)
	var bill totalledBill
	require.NoError(t, json.Unmarshal([]byte(stdout), &bill))
	assert.Equal(t, []any{2, 10.5, ""}, []any{len(bill.Lines), bill.Total.Booked, bill.Next})
}
