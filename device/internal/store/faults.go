package store

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// Fault keeps a GPU unhealthy until it is cleared.
type Fault struct {
	Cause string    `json:"cause"`
	Time  time.Time `json:"time"`
	// BootID, if set, is the boot with whose end the fault ends too. An operator's fault has none.
	BootID string `json:"boot_id,omitempty"`
}

// ByOperator reports whether the fault came from the command "fail".
func (f Fault) ByOperator() bool { return f.BootID == "" }

// String returns the cause and its time.
func (f Fault) String() string { return f.Cause + ", at " + f.Time.Format(time.RFC3339) }

// faultFile has its first fault at the top, which is all that the first release reads.
type faultFile struct {
	Version int `json:"v"`
	Fault
	Others []Fault `json:"others,omitempty"`
}

// Faults returns the GPU's faults that no reboot has ended: an operator's first, then the oldest.
func (d Dir) Faults(uuid, bootID string) ([]Fault, error) {
	file, err := read[faultFile](d.path(uuid, faultSuffix))
	if file == nil {
		return nil, err
	}
	return slices.DeleteFunc(append([]Fault{file.Fault}, file.Others...), func(f Fault) bool {
		return f.BootID != "" && bootID != "" && f.BootID != bootID
	}), nil
}

// SetFaults replaces a GPU's faults, which may be none.
func (d Dir) SetFaults(uuid string, faults ...Fault) error {
	path := d.path(uuid, faultSuffix)
	if len(faults) > 0 {
		return write(path, faultFile{Version: formatVersion, Fault: faults[0], Others: faults[1:]})
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
