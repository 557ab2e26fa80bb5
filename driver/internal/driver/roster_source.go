package driver

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"caravan/driver/internal/taskapi"
	"caravan/internal/gate"
	"caravan/internal/names"
)

const (
	// A gate that fails to read its variable tries again after a pause that doubles from gatePoll up to this.
	longestRetryPause = 2 * time.Second
	// exampleAllocID is as long as any allocation's ID.
	exampleAllocID = "00000000-0000-0000-0000-000000000000"
)

// rosterSource waits until the roster may have changed, or the gate has ended, and then returns the
// roster, which is empty if there is none. An error fails the gate.
type rosterSource func() ([]byte, error)

// rosterInFile follows the file that a template or a signal writes.
func (t *task) rosterInFile() rosterSource {
	var last []byte
	return func() (roster []byte, err error) {
		t.poll(func() bool {
			roster, err = os.ReadFile(filepath.Join(t.Dir(), gate.RosterFile))
			if errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
			return err != nil || !bytes.Equal(roster, last)
		})
		last = roster
		return roster, err
	}
}

// rosterInVariable follows the gate's variable. It never gives up, since the client or the servers
// may be away for any time, but says once why it has no answer.
func (d *Driver) rosterInVariable(t *task) rosterSource {
	variable := taskapi.Variable{
		Namespace: t.Nomad.GetNamespace(), Path: t.admission.RosterVariable, TaskDir: t.Dir(), Token: t.Nomad.GetEnv()["NOMAD_TOKEN"],
	}
	reported := false
	return func() ([]byte, error) {
		for pause := gatePoll; !t.ended(); pause = min(2*pause, longestRetryPause) {
			items, err := variable.Next(t.life)
			if err == nil {
				return []byte(items[gate.RosterItem]), nil
			}
			if pause == longestRetryPause && !reported {
				reported = true
				d.emit(t, fmt.Sprintf("The gate keeps trying to %v", err))
			}
			select {
			case <-t.life.Done():
			case <-time.After(pause):
			}
		}
		return nil, nil
	}
}

// gatesHaveTaskAPI reports whether Nomad can be expected to give the gates of this node a Task API.
func (d *Driver) gatesHaveTaskAPI() bool {
	tooLong := func(dir string) bool { return !taskapi.Fits(filepath.Join(dir, exampleAllocID, names.GateTask)) }
	dirs := d.allocDirs()
	return len(dirs) > 0 && !slices.ContainsFunc(dirs, tooLong) && !d.taskAPIMissing.Load()
}

// checkTaskAPI refuses a gate that could never read its variable. The node's later gates then get templates.
func (d *Driver) checkTaskAPI(t *task) error {
	if t.admission == nil || t.admission.RosterVariable == "" {
		return nil
	}
	err := taskapi.Check(t.Dir())
	if err != nil {
		d.taskAPIMissing.Store(true)
	}
	return err
}
