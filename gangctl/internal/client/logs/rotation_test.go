package logs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

// rotatingLog stands in for a client that has one task's standard output. The end-to-end tests
// read a real one.
type rotatingLog struct {
	sync.Mutex
	files     []string
	oldest    int
	readsLogs bool
	// afterListing runs once, after the next listing.
	afterListing func()
}

func (l *rotatingLog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.Lock()
	defer l.Unlock()
	query, send := r.URL.Query(), func(v any) { _ = json.NewEncoder(w).Encode(v) } // A reader may hang up.
	offset, _ := strconv.Atoi(query.Get("offset"))
	switch route := path.Base(path.Dir(r.URL.Path)); {
	case route == "logs":
		for i := l.oldest; i < len(l.files) && query.Get("type") == "stdout"; i++ {
			skipped := min(offset, len(l.files[i]))
			offset -= skipped
			send(api.StreamFrame{File: fmt.Sprint("alloc/logs/t.stdout.", i), Data: []byte(l.files[i][skipped:])})
		}
	case l.readsLogs:
		w.WriteHeader(http.StatusForbidden)
	case route == "ls":
		var listed []api.AllocFileInfo
		for i := l.oldest; i < len(l.files); i++ {
			listed = append(listed, api.AllocFileInfo{Name: fmt.Sprint("t.stdout.", i), Size: int64(len(l.files[i]))})
		}
		if send(listed); l.afterListing != nil {
			l.afterListing()
			l.afterListing = nil
		}
	default:
		number, _ := strconv.Atoi(path.Ext(query.Get("path"))[1:])
		if number < l.oldest {
			http.Error(w, "no such file or directory", http.StatusNotFound)
			return
		}
		fmt.Fprint(w, l.files[number][offset:])
	}
}

// follow returns a function that changes the files, and returns what one more poll then prints.
func (l *rotatingLog) follow(t *testing.T, job *report.Job) func(oldest int, files ...string) string {
	server := httptest.NewServer(l)
	t.Cleanup(server.Close)
	client, err := api.NewClient(&api.Config{Address: server.URL})
	require.NoError(t, err)
	var out strings.Builder
	merger := NewMerger(client, Options{Follow: true, Latest: true, NoPrefix: true, Rank: AllRanks, Tail: AllLines}, &out, &out,
		func(message string) { fmt.Fprintln(&out, message) })
	return func(oldest int, files ...string) string {
		l.Lock()
		l.oldest, l.files = oldest, files
		l.Unlock()
		out.Reset()
		merger.Read(t.Context(), job)
		return out.String()
	}
}

func runningJob() *report.Job {
	return &report.Job{State: report.Running, Members: []report.Member{{AllocID: "a", Status: "running", Tasks: []string{"t"}}}}
}

func missing(files string) string {
	return "Output of rank 0 is missing here: Nomad has removed " + files + ". The task's logs block says how much it keeps.\n"
}

func TestFollowingLosesNothingThatNomadHas(t *testing.T) {
	for _, readsLogs := range []bool{false, true} {
		poll := (&rotatingLog{readsLogs: readsLogs}).follow(t, runningJob())
		assert.Empty(t, poll(0, ""))
		assert.Equal(t, "1\n", poll(0, "1\n"))
		assert.Empty(t, poll(0, "1\n"))
		assert.Equal(t, "2\n3\n", poll(0, "1\n2\n", "3\n"))
		// With the first file gone, the old offset lies within the second one.
		assert.Equal(t, "4\n5\n6\n7\n", poll(1, "", "3\n4\n5\n6\n7\n"))
		assert.Equal(t, "8\n", poll(1, "", "3\n4\n5\n6\n7\n", "8\n"))
		// Now it lies past the end.
		assert.Equal(t, "9\n", poll(2, "", "", "8\n9\ncut"))
		assert.Equal(t, "cut\n"+missing("t.stdout.2 to .3, of which 7 bytes had been read")+"20\n", poll(4, "", "", "", "", "20\n"))
		assert.Equal(t, "21\n", poll(4, "", "", "", "", "20\n21\n"))

		poll = (&rotatingLog{readsLogs: readsLogs}).follow(t, runningJob())
		assert.Equal(t, missing("t.stdout.0")+"3\n", poll(1, "", "3\n"))
	}
}

func TestAFileThatGoesAfterTheListingHidesNoLaterOne(t *testing.T) {
	l := &rotatingLog{}
	l.afterListing = func() { l.oldest = 1 }
	assert.Equal(t, missing("t.stdout.0")+"2\n", l.follow(t, runningJob())(0, "1\n", "2\n"))
}

func TestAMemberIsFollowedUntilItHasEnded(t *testing.T) {
	for status, ended := range map[string]bool{"unknown": false, "running": false, report.MemberStopped: true, report.MemberKilled: true} {
		s := &source{}
		s.updateStatus(t.Context(), status, false, time.Unix(1, 0))
		assert.Equal(t, ended, !s.ended.IsZero(), status)
	}
}
