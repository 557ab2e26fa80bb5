package parts_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// serving returns how many replicas of each version have a process.
func serving(dir string) map[string]int {
	files, _ := filepath.Glob(filepath.Join(dir, "up.*")) // The pattern is well formed.
	versions := map[string]int{}
	for _, file := range files {
		parts := strings.Split(filepath.Base(file), ".")
		if command, err := os.ReadFile("/proc/" + parts[2] + "/cmdline"); err == nil && strings.Contains(string(command), "sleep") {
			versions[parts[1]]++
		}
	}
	return versions
}

func TestServiceKeepsServing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(3, 1)})
	j := job{
		id: "infer", kind: "service", count: 3, milli: 250, out: harness.TempDir(t),
		inJob: `meta { gang_mode = "independent" }`,
		inGroup: `constraint {
			attribute = "${node.unique.name}"
			operator  = "distinct_property"
			value     = "2"
		}
		update {
			max_parallel     = 1
			min_healthy_time = "1s"
			auto_revert      = true
		}`,
	}
	submit := func(script string) {
		j.script = script
		c.Submit(j.hcl())
	}
	version := func(name string) string { return "touch $OUT/up." + name + ".$$; exec sleep 3600" }
	await := func(name string, count int) {
		c.Poll(fmt.Sprintf("%d replicas of %s", count, name), func() error {
			status, now := c.Status(j.id), serving(j.out)
			if len(now) != 1 || now[name] != count || len(status.Members) != count {
				return fmt.Errorf("%v serve: %s", now, status.Reason)
			}
			return nil
		})
	}
	submit(version("v1"))
	await("v1", 3)

	var fewest atomic.Int32
	fewest.Store(3)
	go func() {
		for t.Context().Err() == nil {
			now := serving(j.out)
			fewest.Store(min(fewest.Load(), int32(now["v1"]+now["v2"])))
			time.Sleep(20 * time.Millisecond)
		}
	}()
	submit(version("v2"))
	await("v2", 3)
	require.EqualValues(t, 2, fewest.Load(), "max_parallel = 1 replaces one at a time")

	c.Eventually("the version is known to be healthy", func() bool {
		job, _, err := c.API.Jobs().Info(j.id, nil)
		return err == nil && recordsHave(c, fmt.Sprintf(`"healthy_version":%d,`, *job.Version))
	})
	submit("touch $OUT/broken; exit 1")
	c.Eventually("the broken version was tried", func() bool {
		_, err := os.Stat(filepath.Join(j.out, "broken"))
		return err == nil
	})
	await("v2", 3)
	require.EqualValues(t, 2, fewest.Load(), "a broken version replaces only one, and is reverted")

	require.NoError(t, harness.PowerOff(c.NodeOf(c.Status(j.id).Members[0].AllocID)))
	c.Eventually("a replica is down", func() bool { return serving(j.out)["v2"] < 3 })
	await("v2", 3)
	require.Positive(t, fewest.Load())

	c.Nomad("job", "scale", "-detach", j.id, "4")
	await("v2", 4)
	c.Nomad("job", "scale", "-detach", j.id, "1")
	await("v2", 1)
}

func recordsHave(c *harness.Cluster, text string) bool {
	for path := range strings.FieldsSeq(c.Nomad("var", "list", "-out", "terse", "caravan/jobs/")) {
		if items, _, err := c.API.Variables().GetVariableItems(path, nil); err == nil && strings.Contains(items["json"], text) {
			return true
		}
	}
	return false
}
