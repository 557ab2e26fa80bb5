package state

import (
	"io"
	"os"
	"path/filepath"
	"time"
)

const (
	namespaceFile = "namespace"
	releasedFile  = "released"
	takeoverFile  = "takeover"
)

// Alloc is what the tasks of one allocation have in common. Its folder holds theirs.
type Alloc struct {
	ID    string
	store Store
}

// Takeover is the record of an allocation that takes over the sticky disk of another.
type Takeover struct {
	// From is the ID of the other allocation. It is empty if nothing could be taken.
	From string `json:"from"`
	Done bool   `json:"done"`
}

// Alloc returns an allocation's state. It can be written once Task has made a folder in it.
func (s Store) Alloc(id string) Alloc { return Alloc{ID: id, store: s} }

// Allocs returns the allocations that have had a task under the driver, and are not yet pruned.
func (s Store) Allocs() []Alloc {
	entries, _ := os.ReadDir(s.path("allocs"))
	allocs := make([]Alloc, len(entries))
	for i, entry := range entries {
		allocs[i] = s.Alloc(entry.Name())
	}
	return allocs
}

// LockTakeovers keeps all other takeovers on the node waiting until the result is closed.
func (s Store) LockTakeovers() (io.Closer, error) { return lock(s.path("allocs")) }

func (a Alloc) dir() string { return a.store.path("allocs", a.ID) }

// NomadDir is the folder that Nomad made for the allocation.
func (a Alloc) NomadDir() string { return filepath.Join(a.store.allocRoot, a.ID) }

// KeptFor is how long after its end an allocation's sticky disk outlasts Nomad's folder.
const KeptFor = time.Hour

// KeptDir is where the driver keeps hard links to the sticky disk of an allocation that has ended.
func (a Alloc) KeptDir() string { return a.store.path("kept", a.ID) }

// DataDir is KeptDir if that exists, since Nomad may be deleting its own, and otherwise NomadDir.
func (a Alloc) DataDir() string {
	if _, err := os.Lstat(a.KeptDir()); err == nil {
		return a.KeptDir()
	}
	return a.NomadDir()
}

// Tasks returns the allocation's tasks that Nomad has given to the driver.
func (a Alloc) Tasks() []Task {
	entries, _ := os.ReadDir(a.dir())
	var tasks []Task
	for _, entry := range entries {
		if entry.IsDir() {
			tasks = append(tasks, Task{Dir: filepath.Join(a.dir(), entry.Name())})
		}
	}
	return tasks
}

// HasRun reports whether the driver has ever set out to run a command in the allocation.
func (a Alloc) HasRun() bool {
	for _, task := range a.Tasks() {
		if task.hasRun() {
			return true
		}
	}
	return false
}

// Namespace returns the allocation's Nomad namespace, or "" if that is not on record.
func (a Alloc) Namespace() string {
	namespace, _, _ := loadAt[string](a.dir(), namespaceFile)
	return namespace
}

// SaveNamespace records the allocation's Nomad namespace.
func (a Alloc) SaveNamespace(namespace string) error {
	if a.Namespace() == namespace {
		return nil
	}
	return replaceAt(a.dir(), namespaceFile, namespace)
}

// Release records that the allocation's commands may run.
func (a Alloc) Release() error { return replaceAt(a.dir(), releasedFile, true) }

// Released reports whether Release has been called, by any plugin process.
func (a Alloc) Released() bool { return exists(a.dir(), releasedFile) }

// Takeover returns the zero value if the allocation has begun none.
func (a Alloc) Takeover() Takeover {
	takeover, _, _ := loadAt[Takeover](a.dir(), takeoverFile)
	return takeover
}

// SaveTakeover records how far the allocation's takeover has come.
func (a Alloc) SaveTakeover(takeover Takeover) error {
	return replaceAt(a.dir(), takeoverFile, takeover)
}
