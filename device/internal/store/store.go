// Package store keeps what the plugin must remember of each GPU across its restarts.
//
// UUID.json is the plugin's alone. UUID.fault is also written and removed by the operator's
// commands, so it is a file of its own, and the plugin reads it at every poll.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"caravan/internal/gpu"
)

// DirName is the name of the store's folder within the state folder of Nomad's client.
const DirName = "caravan-device"

const (
	formatVersion = 1
	recordSuffix  = ".json"
	faultSuffix   = ".fault"
)

// ErrDamaged is in the chain of an error about a file that is there but makes no sense.
var ErrDamaged = errors.New("the file is damaged or from a newer version")

// Dir is the path of a store.
type Dir string

// Record is what was last known of a GPU.
type Record struct {
	Version int      `json:"v"`
	GPU     gpu.Info `json:"gpu"`
	// BootID is the boot in which the GPU last answered.
	BootID string `json:"boot_id"`
	// SliceMilli is the size of the slices on offer, and Booked whether a task ever got any.
	SliceMilli int  `json:"slice_milli"`
	Booked     bool `json:"booked"`
	// CountedECC is how many uncorrected errors have already been judged.
	CountedECC int64 `json:"counted_ecc"`
	// XIDs has each XID of that boot, in the order of their first occurrences.
	XIDs []XID `json:"xids,omitempty"`
}

// XID is the occurrences of one XID.
type XID struct {
	Code  int       `json:"code"`
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// RecordPath returns the file of a GPU's record.
func (d Dir) RecordPath(uuid string) string { return d.path(uuid, recordSuffix) }

func (d Dir) path(uuid, suffix string) string {
	return filepath.Join(string(d), url.PathEscape(uuid)+suffix)
}

// Records returns every record that can be read, and an error for the others.
func (d Dir) Records() ([]Record, error) {
	entries, err := os.ReadDir(string(d))
	errs := []error{err}
	var records []Record
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), recordSuffix) {
			record, err := read[Record](filepath.Join(string(d), entry.Name()))
			if errs = append(errs, err); record != nil {
				records = append(records, *record)
			}
		}
	}
	return records, errors.Join(errs...)
}

// Record returns nil for a GPU that has none.
func (d Dir) Record(uuid string) (*Record, error) { return read[Record](d.RecordPath(uuid)) }

// SetRecord replaces a GPU's record.
func (d Dir) SetRecord(record Record) error {
	record.Version = formatVersion
	return write(d.RecordPath(record.GPU.UUID), record)
}

func read[T any](path string) (*T, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var header struct {
		Version int `json:"v"`
	}
	if json.Unmarshal(data, &header) == nil && header.Version != formatVersion {
		return nil, fmt.Errorf("read %s: %w: it has format %d", path, ErrDamaged, header.Version)
	}
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		return nil, fmt.Errorf("read %s: %w: %w", path, ErrDamaged, err)
	}
	return value, nil
}
