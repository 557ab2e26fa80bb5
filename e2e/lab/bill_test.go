package lab_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// stay is the time that one allocation's script has run, by its own stamps.
type stay struct {
	job, model  string
	milli       float64
	from, until float64 // In seconds since 1970.
}

func (l lab) stays(t *testing.T) map[string]stay {
	text, err := os.ReadFile(l.dir + "/stamps")
	require.NoError(t, err)
	stays := map[string]stay{}
	for line := range strings.Lines(string(text)) {
		var s stay
		var alloc string
		_, err := fmt.Sscan(line, &s.job, &alloc, &s.milli, &s.model, &s.from)
		require.NoError(t, err, line)
		if first, isEnd := stays[alloc]; isEnd {
			s.from, s.until = first.from, s.from
		}
		stays[alloc] = s
	}
	return stays
}

// submitterOf also answers for a job that is derived from one which was submitted.
func (l lab) submitterOf(job string) string {
	for id, as := range l.submitters {
		if strings.HasPrefix(job, id) {
			return map[*harness.Cluster]string{l.alice: "alice", l.bob: "bob", l.carol: "carol"}[as]
		}
	}
	return ""
}

type billLine struct {
	User, Job, Model string
	Hours            float64 `json:"booked_gpu_hours"`
	Cost             float64
}

func (l lab) bill(by string) []billLine {
	return decode[struct{ Lines []billLine }](l.Cluster, "usage", "-json", "-namespace", "*", "-since", "1h", "-by", by).Lines
}

func (d *day) checkBill(t *testing.T) {
	hours, costs := map[string]float64{}, map[string]float64{}
	add := func(user, model string, amount float64) {
		hours[user] += amount
		hours[model] += amount
		costs[user] += amount * prices[model]
	}
	for alloc, s := range d.stays(t) {
		require.NotZero(t, s.until, "%s of %s wrote no end", alloc, s.job)
		add(d.submitterOf(s.job), s.model, (s.until-s.from)/3600*s.milli/1000)
	}
	// The shell's task is Caravan's own and writes no stamps, so its line is only held to the command's time.
	for _, line := range d.bill("job") {
		if line.Job == d.shell.ID {
			assert.Less(t, line.Hours, d.shellTime.Hours()/2)
			add("alice", map[string]string{"node-1": "H100", "node-2": "A100"}[d.shell.Members[0].Node], line.Hours)
		}
	}

	const tolerance = 0.02
	lines := append(d.bill("user"), d.bill("model")...)
	require.Len(t, lines, len(hours))
	for _, line := range lines {
		subject := line.User + line.Model
		t.Logf("%s: billed %.1f GPU-seconds, and the tasks say %.1f", subject, line.Hours*3600, hours[subject]*3600)
		assert.InEpsilon(t, hours[subject], line.Hours, tolerance, subject)
		if line.User != "" {
			assert.InEpsilon(t, costs[subject], line.Cost, tolerance, subject)
		}
	}
}
