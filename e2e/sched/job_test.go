package sched_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// script reports SIGUSR1, and exits with the code that the test writes to the file $1.
const script = `trap "echo signalled" USR1; trap "exit 130" INT TERM; echo started
while [ ! -s "$1" ]; do sleep 0.3; done; exit $(cat "$1")`

type meta map[string]string

// job describes a job whose tasks run until the test ends them.
type job struct {
	// kind is the job's type, by default "batch".
	kind     string
	id       string
	priority int
	// node is the only one that it may use, or "".
	node   string
	meta   meta
	unheld bool
	// extra is more text for each group's block.
	extra  string
	groups []group
}

type group struct {
	name                 string
	count, milli, memory int
	meta                 meta
	// shares is the number of device blocks, if there are several.
	shares int
}

// gpus returns one group of members with a GPU each.
func gpus(count int) []group { return []group{{name: "w", count: count, milli: 1000}} }

// noGPUs returns groups of one member each.
func noGPUs(names ...string) (groups []group) {
	for _, name := range names {
		groups = append(groups, group{name: name, count: 1})
	}
	return groups
}

func (m meta) hcl() string {
	text := "meta {\n"
	for _, key := range slices.Sorted(maps.Keys(m)) {
		text += fmt.Sprintf("%s = %q\n", key, m[key])
	}
	return text + "}\n"
}

// jobs submits jobs for one test, and stops them when it ends.
type jobs struct {
	*harness.Cluster
	t   *testing.T
	dir string
	ids []string
}

func withJobs(test func(t *testing.T, c *jobs)) harness.Subtest {
	return func(t *testing.T, c *harness.Cluster) {
		j := &jobs{Cluster: c, t: t, dir: harness.TempDir(t)}
		defer func() { c.StopJobs(j.ids...) }()
		test(t, j)
	}
}

func (c *jobs) hcl(j job) string {
	var text strings.Builder
	fmt.Fprintf(&text, "job %q {\ntype = %q\npriority = %d\n%s", j.id, cmp.Or(j.kind, "batch"), cmp.Or(j.priority, 50), j.meta.hcl())
	if !j.unheld {
		text.WriteString("constraint {\nattribute = \"${meta.gang_admitted}\"\noperator = \"is_set\"\n}\n")
	}
	if j.node != "" {
		fmt.Fprintf(&text, "constraint {\nattribute = \"${node.unique.name}\"\nvalue = %q\n}\n", j.node)
	}
	for _, g := range j.groups {
		fmt.Fprintf(&text, "group %q {\ncount = %d\n%sephemeral_disk {\nsize = 30\n}\ntask \"main\" {\ndriver = \"caravan\"\n", g.name, g.count, g.meta.hcl()+j.extra)
		fmt.Fprintf(&text, "logs {\nmax_files = 1\n}\nconfig {\ncommand = \"/bin/sh\"\nargs = [\"-c\", %q, \"sh\", %q]\n}\n", script, c.exitFile(j.id, g.name))
		fmt.Fprintf(&text, "resources {\ncpu = 20\nmemory = %d\n", max(g.memory, 64))
		if g.milli > 0 {
			text.WriteString(strings.Repeat(fmt.Sprintf("device \"nvidia/milligpu\" {\ncount = %d\n}\n", g.milli), max(g.shares, 1)))
		}
		text.WriteString("}\n}\n}\n")
	}
	return text.String() + "}\n"
}

func (c *jobs) exitFile(id, group string) string { return filepath.Join(c.dir, id+"."+group) }

func (c *jobs) submit(j job) {
	c.t.Helper()
	c.ids = append(c.ids, j.id)
	c.Submit(c.hcl(j))
}

// run submits a job, and waits until all its members have started their commands.
func (c *jobs) run(j job) harness.Status {
	c.t.Helper()
	c.submit(j)
	status := c.WaitState(j.id, "running")
	for _, m := range status.Members {
		c.WaitStdout(m.AllocID, "main", "started")
	}
	return status
}

// waits waits until a job is queued with some words in its reason, and holds nothing.
func (c *jobs) waits(id, words string) details {
	c.t.Helper()
	status := c.WaitStatus(id, "the reason "+words, func(s harness.Status) bool {
		return s.State == "queued" && strings.Contains(s.Reason, words)
	})
	require.Empty(c.t, c.LiveAllocs(id))
	return c.details(status)
}

func (c *jobs) exit(id, group string, code int) {
	require.NoError(c.t, os.WriteFile(c.exitFile(id, group), []byte(strconv.Itoa(code)), 0o644))
}

// details is the part of a status that is about the queue.
type details struct {
	Position      int       `json:"position"`
	ExpectedStart time.Time `json:"expected_start"`
	Started       time.Time `json:"started"`
	Restarts      int       `json:"restarts"`
	Priority      int       `json:"priority"`
	Queue         string    `json:"queue"`
}

func (c *jobs) details(status harness.Status) (d details) {
	require.NoError(c.t, json.Unmarshal([]byte(status.JSON), &d))
	return d
}

func nodesOf(status harness.Status) []string {
	var nodes []string
	for _, m := range status.Members {
		nodes = append(nodes, m.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
