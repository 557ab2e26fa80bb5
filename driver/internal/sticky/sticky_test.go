package sticky

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/driver/internal/proc"
	"caravan/driver/internal/state"
	"caravan/internal/admission"
	"caravan/internal/gate"
)

type files = map[string]string

type node struct {
	t     *testing.T
	store state.Store
}

func newNode(t *testing.T) node { return node{t, state.Beside(filepath.Join(t.TempDir(), "any"))} }

func (n node) alloc(id, namespace string, content files) state.Alloc {
	_, err := n.store.Task(id, "main")
	require.NoError(n.t, err)
	alloc := n.store.Alloc(id)
	require.NoError(n.t, alloc.SaveNamespace(namespace))
	require.NoError(n.t, os.MkdirAll(alloc.NomadDir()+"/alloc/data", 0o755))
	for name, text := range content {
		path := filepath.Join(alloc.NomadDir(), name)
		require.NoError(n.t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(n.t, os.WriteFile(path, []byte(text), 0o644))
	}
	return alloc
}

func (n node) takeOver(heir state.Alloc, previous string) string {
	report, err := Takeover{Store: n.store, Heir: heir, Previous: gate.ShortID(previous)}.Run(n.t.Context())
	require.NoError(n.t, err)
	return report
}

func contentOf(t *testing.T, dir string) files {
	content := files{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, name))
			content[name] = string(data)
		}
		return err
	}))
	return content
}

func stat(t *testing.T, path string) *syscall.Stat_t {
	var info syscall.Stat_t
	require.NoError(t, syscall.Lstat(path, &info))
	return &info
}

func TestDataIsRenamedAndFreshFilesWin(t *testing.T) {
	n := newNode(t)
	old := n.alloc("0123abcd-0000-4000-8000-000000000000", "ns", files{
		"alloc/data/db": "rows", "alloc/logs/main.stdout.0": "log", "alloc/gang/open": "", "main/secrets/key": "secret",
		"main/local/conf/app": "stale", "main/local/conf/mine": "kept", "main/local/kind/x": "", "main/" + gate.EnvCopy: "RANK=1",
		"later/local/cache": "weights",
	})
	heir := n.alloc("new", "ns", files{"main/local/conf/app": "fresh", "main/local/kind": "a file now"})
	require.NoError(t, os.Chmod(old.NomadDir()+"/main/local/conf", 0o710))
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(old.NomadDir()+"/main/local/conf", 1234, 5678))
	}
	db, conf := stat(t, old.NomadDir()+"/alloc/data/db"), stat(t, old.NomadDir()+"/main/local/conf")

	assert.Equal(t, admission.DiskMoved+" of allocation 0123abcd: alloc/data, later/local, main/local", n.takeOver(heir, old.ID))
	assert.Equal(t, files{
		"alloc/data/db": "rows", "main/local/conf/app": "fresh", "main/local/conf/mine": "kept", "main/local/kind": "a file now",
		"later/local/cache": "weights",
	}, contentOf(t, heir.NomadDir()))
	assert.Equal(t, db.Ino, stat(t, heir.NomadDir()+"/alloc/data/db").Ino)
	merged := stat(t, heir.NomadDir()+"/main/local/conf")
	assert.Equal(t, []uint32{conf.Uid, conf.Gid, conf.Mode}, []uint32{merged.Uid, merged.Gid, merged.Mode})

	require.NoError(t, os.Remove(heir.NomadDir()+"/main/local/conf/app"))
	assert.Empty(t, n.takeOver(heir, old.ID))
	assert.NoFileExists(t, heir.NomadDir()+"/main/local/conf/app", "the takeover happens once")
}

func TestNoLinkIsFollowed(t *testing.T) {
	n, outside := newNode(t), t.TempDir()
	require.NoError(t, os.WriteFile(outside+"/host", []byte("the host's"), 0o600))
	old := n.alloc("old", "ns", files{"main/local/out/mine": "", "linked/file": "", "target/local/mine": ""})
	heir := n.alloc("new", "ns", files{"main/local/in/fresh": "", "target/file": ""})
	for _, link := range []string{
		old.NomadDir() + "/linked/local", old.NomadDir() + "/main/local/in", old.NomadDir() + "/main/local/link",
		heir.NomadDir() + "/main/local/out", heir.NomadDir() + "/target/local",
	} {
		require.NoError(t, os.Symlink(outside, link))
	}
	report := n.takeOver(heir, "old")
	assert.Contains(t, report, admission.DiskNotMoved+" of allocation old whole")
	assert.Contains(t, report, "is still in "+old.NomadDir())
	assert.Equal(t, files{"host": "the host's"}, contentOf(t, outside))
	target, err := os.Readlink(heir.NomadDir() + "/main/local/link")
	require.NoError(t, err)
	assert.Equal(t, outside, target, "a link is moved as a link")
}

func TestDataThatMayNotBeTakenStays(t *testing.T) {
	n, data := newNode(t), files{"alloc/data/db": "rows"}
	self, err := proc.Read(os.Getpid())
	require.NoError(t, err)
	running := n.alloc("running", "ns", data)
	require.NoError(t, running.Tasks()[0].SaveRun(state.Run{BootID: proc.BootID(), PID: self.PID, Started: self.Started}))
	docker := n.alloc("docker", "ns", files{"alloc/data/db": "rows", "main/secrets/token": ""})
	require.NoError(t, syscall.Mknod(docker.NomadDir()+"/main/secrets/api.sock", syscall.S_IFSOCK, 0))
	n.alloc("foreign", "other", data)
	n.alloc("released", "", data)
	require.NoError(t, os.RemoveAll(n.alloc("collected", "ns", data).NomadDir()))

	for previous, want := range map[string]string{
		"running": "has not ended", "docker": "has not ended", "foreign": "not of this namespace", "released": "an older driver",
		"collected": "gone", "../foreign": "gone", "runn": "gone",
	} {
		heir := n.alloc(rand.Text(), "ns", nil)
		report := n.takeOver(heir, previous)
		assert.Contains(t, report, admission.DiskNotMoved, previous)
		assert.Contains(t, report, want, previous)
		assert.Empty(t, contentOf(t, heir.NomadDir()), previous)
	}
}

func TestTheTakeoverWaitsForTheEnd(t *testing.T) {
	n := newNode(t)
	socket := n.alloc("old", "ns", files{"alloc/data/db": "rows", "main/secrets/token": ""}).NomadDir() + "/main/secrets/api.sock"
	require.NoError(t, syscall.Mknod(socket, syscall.S_IFSOCK, 0))
	heir := n.alloc("new", "ns", nil)
	time.AfterFunc(2*endPoll, func() { _ = os.Remove(socket) })
	_, err := Takeover{Store: n.store, Heir: heir, Previous: "old", Patience: time.Hour}.Run(t.Context())
	require.NoError(t, err)
	assert.Equal(t, files{"alloc/data/db": "rows"}, contentOf(t, heir.NomadDir()))
}

func TestAMoveThatWasCutShortGoesOn(t *testing.T) {
	whole := files{"alloc/data/a": "moved", "alloc/data/b": "left"}
	for name, c := range map[string]struct{ heir, previous string }{
		"in the same allocation":           {"cut", "old"},
		"in the next, which names the old": {"next", "old"},
		"in the next, which names the cut": {"next", "cut"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.alloc("old", "ns", files{"alloc/data/b": "left"})
			require.NoError(t, n.alloc("cut", "ns", files{"alloc/data/a": "moved"}).SaveTakeover(state.Takeover{From: "old"}))
			heir := n.alloc(c.heir, "ns", nil)
			assert.Contains(t, n.takeOver(heir, c.previous), admission.DiskMoved)
			assert.Equal(t, whole, contentOf(t, heir.NomadDir()))
		})
	}
}

func TestDataIsFoundWhereRolledBackAttemptsTookIt(t *testing.T) {
	n := newNode(t)
	old := n.alloc("old", "ns", files{"alloc/data/db": "rows"})
	n.takeOver(n.alloc("second", "ns", nil), "old")
	require.NoError(t, os.RemoveAll(old.NomadDir()))
	require.NoError(t, n.store.Prune(time.Now()))
	for _, id := range []string{"third", "fourth"} {
		heir := n.alloc(id, "ns", nil)
		n.takeOver(heir, "old")
		assert.Equal(t, files{"alloc/data/db": "rows"}, contentOf(t, heir.NomadDir()))
	}
}

func TestKeptDataOutlastsNomadsFolderForAWhile(t *testing.T) {
	n := newNode(t)
	content := files{"alloc/data/deep/db": "rows", "main/local/cache": "weights"}
	old, unclaimed := n.alloc("0123abcd-0000-4000-8000-000000000000", "ns", content), n.alloc("unclaimed", "ns", content)
	require.NoError(t, os.Symlink("/etc", old.NomadDir()+"/alloc/data/link"))
	for _, alloc := range []state.Alloc{old, unclaimed} {
		require.NoError(t, Keep(n.store, alloc))
		require.NoError(t, os.RemoveAll(alloc.NomadDir()))
	}
	require.NoError(t, n.store.Prune(time.Now()))

	heir := n.alloc("heir", "ns", nil)
	assert.Contains(t, n.takeOver(heir, old.ID), admission.DiskMoved)
	assert.Equal(t, content, contentOf(t, heir.NomadDir()))
	assert.NoDirExists(t, old.KeptDir())
	assert.DirExists(t, unclaimed.KeptDir())
	require.NoError(t, n.store.Prune(time.Now().Add(state.KeptFor)))
	assert.NoDirExists(t, unclaimed.KeptDir())
}
