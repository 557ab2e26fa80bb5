package moves_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// script writes what happens to it into the diary $1/$2. It saves on SIGUSR1, for as long as the file $1/slow exists.
// It takes no notice of a second signal, such as a new leader sends.
// While $1/broken exists it crashes at its start, and with $1/done it ends.
const script = `note() { echo "$1 $NODE" >> "$diary"; }; dir=$1; diary=$1/$2
trap 'trap : USR1; note saving; while [ -e "$dir/slow" ]; do sleep 0.1; done; note saved; exit 0' USR1
if [ -e "$dir/broken" ]; then note crashed; exit 1; fi
note started; while [ ! -e "$dir/done" ]; do sleep 0.2; done`

// job has one member.
type job struct {
	id    string
	milli int
	// meta has further lines for that block.
	meta    string
	service bool
}

const movable = "gang_movable = \"true\"\n"

// lane is some nodes that one test has to itself.
type lane struct {
	*harness.Cluster
	t     *testing.T
	nodes []string
	dir   string
	ids   []string
}

func onNodes(test func(*testing.T, *lane), nodes ...string) harness.Subtest {
	return func(t *testing.T, c *harness.Cluster) {
		l := &lane{Cluster: c, t: t, nodes: nodes, dir: harness.TempDir(t)}
		require.NoError(t, os.Chmod(l.dir, 0o777))
		defer func() { c.StopJobs(l.ids...) }()
		test(t, l)
	}
}

func (l *lane) hcl(j job) string {
	kind, update := "batch", ""
	if j.service {
		kind, update = "service", "update {\nmin_healthy_time = \"1s\"\n}"
		j.meta += "gang_mode = \"independent\"\n"
	}
	return fmt.Sprintf(`job %q {
  type = %q
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  constraint {
    attribute = "${node.unique.name}"
    operator  = "set_contains_any"
    value     = %q
  }
  meta {
    gang_checkpoint   = "SIGUSR1@2m"
    gang_max_restarts = "0"
    %s
  }
  group "w" {
    %s
    ephemeral_disk { size = 30 }
    task "main" {
      driver = "caravan"
      logs { max_files = 1 }
      env { NODE = "${node.unique.name}" }
      config {
        command = "/bin/sh"
        args    = ["-c", %q, "sh", %q, %q]
      }
      resources {
        cpu    = 20
        memory = 64
        device "nvidia/milligpu" { count = %d }
      }
    }
  }
}`, j.id, kind, strings.Join(l.nodes, ","), j.meta, update, script, l.dir, j.id, cmp.Or(j.milli, 1000))
}

func (l *lane) submit(j job) {
	l.t.Helper()
	l.ids = append(l.ids, j.id)
	l.Submit(l.hcl(j))
}

// runOn starts a job on one of the lane's nodes, by making the others ineligible meanwhile.
func (l *lane) runOn(node string, j job) {
	l.t.Helper()
	l.setOthersEligible(node, false)
	l.submit(j)
	l.waitDiary(j.id, "started "+node)
	l.setOthersEligible(node, true)
}

func (l *lane) setOthersEligible(node string, eligible bool) {
	for _, other := range l.Nodes {
		if other.Name != node && slices.Contains(l.nodes, other.Name) {
			_, err := l.API.Nodes().ToggleEligibility(other.ID, eligible, nil)
			require.NoError(l.t, err)
		}
	}
}

// diary returns what a job's commands have written down, in order.
func (l *lane) diary(id string) []string {
	text, err := os.ReadFile(filepath.Join(l.dir, id))
	if os.IsNotExist(err) {
		return nil
	}
	require.NoError(l.t, err)
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// waitDiary waits until a job's diary is just these lines.
func (l *lane) waitDiary(id string, lines ...string) {
	l.t.Helper()
	l.Poll(fmt.Sprintf("the diary of %s to be %q", id, lines), func() error {
		if diary := l.diary(id); !slices.Equal(diary, lines) {
			return fmt.Errorf("it is %q", diary)
		}
		return nil
	})
}

// set makes or removes one of the files that the script looks for.
func (l *lane) set(name string, present bool) {
	if path := filepath.Join(l.dir, name); present {
		require.NoError(l.t, os.WriteFile(path, nil, 0o644))
	} else {
		require.NoError(l.t, os.Remove(path))
	}
}

// moves is the part of a status that is about those.
type moves struct {
	Movable  bool     `json:"movable"`
	Moves    int      `json:"moves"`
	MovingTo []string `json:"moving_to"`
}

func (l *lane) movesOf(status harness.Status) (m moves) {
	require.NoError(l.t, json.Unmarshal([]byte(status.JSON), &m))
	return m
}

type plan struct {
	Verdict  string
	Preempts []string
	Warnings []string
	Moves    []struct {
		Job      string
		From, To []struct{ Node string }
	}
}

func (l *lane) plan(j job) (p plan) {
	l.t.Helper()
	require.NoError(l.t, json.Unmarshal([]byte(l.Gangctl("plan", "-json", l.WriteFile(j.id+".nomad.hcl", l.hcl(j)))), &p))
	return p
}

// waitPlanToMove waits until the jobs that run are old enough to be moved for one.
func (l *lane) waitPlanToMove(j job) (p plan) {
	l.t.Helper()
	l.Eventually("the plan to move a job for "+j.id, func() bool { p = l.plan(j); return p.Verdict == "move" })
	return p
}
