package launch

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/driver/internal/config"
	"caravan/internal/booking"
	"caravan/plugin/driverpb"
)

func TestOnlyAPipeIsALog(t *testing.T) {
	task := Task{Nomad: &driverpb.TaskConfig{AllocDir: t.TempDir()}}
	logs, outside := filepath.Join(task.SharedDir(), "logs"), filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, os.MkdirAll(logs, 0o755))
	require.NoError(t, syscall.Mkfifo(outside, 0o600))
	require.NoError(t, os.Symlink(outside, logs+"/link"))
	require.NoError(t, os.WriteFile(logs+"/file", nil, 0o600))
	for name, want := range map[string]string{"link": "escapes", "file": "not a pipe"} {
		_, err := task.openLog(filepath.Join(logs, name), nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestDNSKeepsWhatTheJobLeavesOut(t *testing.T) {
	const host = "nameserver 127.0.0.1\nsearch site"
	assert.Equal(t, host, withDNS(host, nil))
	assert.Equal(t, "nameserver a\nnameserver b c\noptions ndots:2 rotate\nsearch site",
		withDNS(host, &driverpb.DNSConfig{Servers: []string{"a", "b\nc"}, Options: []string{"ndots:2", "rotate"}}))
	assert.Equal(t, "search job\n", withDNS("domain site\n", &driverpb.DNSConfig{Searches: []string{"job"}}))
}

func TestConfigPaths(t *testing.T) {
	args := []string{"nomad", "agent", "-config", "/etc/a", "--config=b.hcl", "-node", "n"}
	assert.Equal(t, []string{"/etc/a", "/srv/b.hcl"}, flagPaths(args, "config", "/srv"))
}

func TestAllocDirs(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	for _, dir := range []string{"data/alloc", "disk", "other", "conf.d"} {
		require.NoError(t, os.MkdirAll(dir, 0o755))
	}
	for name, text := range map[string]string{
		"data.hcl":          `data_dir = "ROOT/data"` + "\nclient {\n  # alloc_dir = \"ROOT/other\"\n}",
		"conf.d/disk.json":  `{"data_dir":"ROOT/data","client":{"alloc_dir":"ROOT/disk"}}`,
		"conf.d/old.hcl.gz": `client { alloc_dir = "ROOT/other" }`,
		"unused.hcl":        `client { alloc_dir = "ROOT/missing" }`,
	} {
		require.NoError(t, os.WriteFile(name, []byte(strings.ReplaceAll(text, "ROOT", root)), 0o644))
	}
	require.NoError(t, syscall.Mkfifo("pipe", 0o600))
	for args, want := range map[string]string{
		"-config data.hcl":                  "data/alloc",
		"-data-dir=data":                    "data/alloc",
		"-config data.hcl -config conf.d":   "disk",
		"-config conf.d -alloc-dir other":   "other disk",
		"-config conf.d -config unused.hcl": "disk",
		"-dev -config pipe":                 "",
	} {
		found := strings.Join(allocDirs(strings.Fields(args), root), " ")
		assert.Equal(t, want, strings.ReplaceAll(found, root+"/", ""), args)
	}
}

func TestNearCPUsGiveWay(t *testing.T) {
	near := func(linux *driverpb.LinuxResources) []int {
		task := Task{Nomad: &driverpb.TaskConfig{Resources: &driverpb.Resources{LinuxResources: linux}}}
		task.Shares.GPUs = []booking.Booking{{NearCPUs: "0"}}
		return task.nearCPUs()
	}
	assert.Equal(t, []int{0}, near(&driverpb.LinuxResources{PercentTicks: 0.0001}))
	assert.Nil(t, near(&driverpb.LinuxResources{CpusetCpus: "1"}))
	assert.Nil(t, near(&driverpb.LinuxResources{PercentTicks: 1.5}))
}

func TestTheLargestIDIsNoUser(t *testing.T) {
	_, err := lookup("4294967295")
	assert.Error(t, err)
}

func TestTheCommandIsMadeExecutableWhereverItLies(t *testing.T) {
	for _, test := range []struct {
		command, workDir, file string
		want                   bool
	}{
		{"run", "tmp", "main/local/run", true},
		{"./run", "local/app", "main/local/app/run", true},
		{"app/run", "/local", "main/local/app/run", true},
		{"/alloc/run", "", "alloc/run", true},
		{"../alloc/run", "", "alloc/run", true},
		{"../other/run", "", "other/run", false},
		{"link/run", "", "other/run", false},
	} {
		task := Task{
			Nomad:  &driverpb.TaskConfig{AllocDir: t.TempDir(), Name: "main"},
			Config: config.Task{Command: test.command, WorkDir: test.workDir}, Plugin: config.Default(),
		}
		file := filepath.Join(task.Nomad.GetAllocDir(), test.file)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.MkdirAll(task.Dir(), 0o755))
		require.NoError(t, os.Symlink("../other", task.Dir()+"/link"))
		require.NoError(t, os.WriteFile(file, nil, 0o644))
		task.makeExecutable()
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.Equal(t, test.want, info.Mode()&0o111 != 0, test.command)
	}
}

func TestPWDIsTheTasksAndNotTheAgents(t *testing.T) {
	t.Setenv("PWD", "/agent")
	task := Task{
		Nomad:  &driverpb.TaskConfig{Env: map[string]string{"PWD": "/agent"}},
		Config: config.Task{WorkDir: "/work"}, Plugin: config.Plugin{Isolation: config.IsolationNone},
	}
	environ, err := task.environ(account{}, Setup{}, "")
	require.NoError(t, err)
	assert.Contains(t, environ, "PWD=/work")
}
