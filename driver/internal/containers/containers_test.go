package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var first, second = strings.Repeat("a1", 32), strings.Repeat("b2", 32)

// table is a folder that looks like /proc.
type table struct {
	t   *testing.T
	dir string
}

func (p table) write(pid any, file, content string) {
	path := filepath.Join(p.dir, fmt.Sprint(pid), file)
	require.NoError(p.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(p.t, os.WriteFile(path, []byte(content), 0o644))
}

func (p table) add(pid, parent int, cgroup string, env ...string) {
	p.write(pid, "stat", fmt.Sprintf("%d (x) S %d%s", pid, parent, strings.Repeat(" 0", 30)))
	p.write(pid, "cgroup", cgroup+"\n")
	p.write(pid, "environ", strings.Join(env, "\x00"))
}

func TestEachEnginesCgroupNamesItsContainer(t *testing.T) {
	for cgroup, want := range map[string][2]string{
		"0::/system.slice/docker-ID.scope":           {first, "/system.slice/docker-ID.scope"},
		"0::/docker/ID":                              {first, "/docker/ID"},
		"0::/nomad.slice/libpod-ID.scope/container":  {first, "/nomad.slice/libpod-ID.scope"},
		"0::/libpod_parent/libpod-ID":                {first, "/libpod_parent/libpod-ID"},
		"0::/docker/" + second + "/docker/ID":        {first, "/docker/" + second + "/docker/ID"},
		"4:memory:/docker/ID\n0::/":                  {first, ""},
		"0::/machine.slice/libpod-conmon-ID.scope":   {},
		"0::/nomad.slice/share.slice/1-2.task.scope": {},
	} {
		p := table{t, t.TempDir()}
		p.add(7, 1, strings.ReplaceAll(cgroup, "ID", first))
		id, dir := containerOf(p.dir, "7")
		assert.Equal(t, [2]string{want[0], strings.ReplaceAll(want[1], "ID", first)}, [2]string{id, dir}, cgroup)
	}
}

func TestAContainerIsFoundAsItStartsAndKeptUntilItEnds(t *testing.T) {
	p, now := table{t, t.TempDir()}, time.Now()
	finder := Finder{ProcDir: p.dir}
	find := func(after time.Duration) map[string]Container { now = now.Add(after); return finder.Find(now) }
	p.add(5, 1, "0::/system.slice/containerd.service")
	p.add(7, 5, "0::/system.slice/containerd.service")
	p.add(9, 5, "0::/docker/"+second, "USER=not a task of Nomad's")
	assert.Empty(t, find(0))
	p.add(7, 5, "0::/docker/"+first)
	assert.Empty(t, find(time.Second), "its command has not run")
	p.add(7, 5, "0::/docker/"+first, "NOMAD_ALLOC_ID=a", "NOMAD_TASK_NAME=t")
	allocID, task := find(time.Second)[first].Task()
	assert.Equal(t, "a t", allocID+" "+task)

	p.write(7, "environ", "a title of its own")
	found := find(time.Hour)
	require.Len(t, found, 1)
	assert.True(t, found[first].Owns(7))
	assert.False(t, found[first].Owns(9))
	require.NoError(t, os.RemoveAll(p.dir+"/7"))
	assert.Empty(t, find(time.Second))
}

func TestTheEnginesDescriptionOutlastsAProcessTitle(t *testing.T) {
	p := table{t, t.TempDir()}
	p.add(5, 1, "0::/system.slice/containerd.service")
	p.write(5, "cwd/config.json", `{"process": {"env": ["NOMAD_ALLOC_ID=a", "KEY=x=y"]}}`)
	p.add(7, 5, "0::/docker/"+first, "VLLM::EngineCore")
	assert.Equal(t, "x=y", (&Finder{ProcDir: p.dir}).Find(time.Now())[first].Env["KEY"])
}

func TestASlowStartIsFoundInTheEnd(t *testing.T) {
	p, now := table{t, t.TempDir()}, time.Now()
	finder := Finder{ProcDir: p.dir}
	p.add(7, 5, "0::/docker/"+first)
	finder.Find(now)
	p.write(7, "environ", "NOMAD_ALLOC_ID=a")
	assert.Len(t, finder.Find(now.Add(rereadInterval)), 1)
}

func TestTheAgentsOwnContainerIsNoTask(t *testing.T) {
	p := table{t, t.TempDir()}
	p.write("self", "cgroup", "0::/docker/"+first+"/init\n")
	p.add(7, 5, "0::/docker/"+first+"/nomad.slice/raw.scope", "NOMAD_ALLOC_ID=a")
	assert.Empty(t, (&Finder{ProcDir: p.dir}).Find(time.Now()))
}
