// Package booking is what the device plugin tells the driver about the slices that Nomad booked
// for a task. Nomad stores it with the task, so its format has a version.
package booking

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"caravan/internal/names"
)

// KeyPrefix starts the key of each booking in a task's device environment. Nomad lets equal keys
// overwrite each other, so each device block gets a key of its own.
const KeyPrefix = "CARAVAN_BOOKING_"

const formatVersion = 1

// Booking is a share of one GPU: what one device block was given.
type Booking struct {
	UUID  string `json:"uuid"`
	Model string `json:"model"`
	Index int    `json:"index"`
	Milli int    `json:"milli"`
	// GPUMemoryMiB is the memory of the whole GPU. See MemoryMiB for the share's.
	GPUMemoryMiB int64 `json:"gpu_mib"`
	// ReservedMiB is the part of that which NVIDIA's driver keeps for itself.
	ReservedMiB int64 `json:"reserved_mib,omitempty"`
	// Exclusive says that the GPU's compute mode allows only one CUDA context.
	Exclusive bool `json:"exclusive,omitempty"`
	// Binding says that a container is to be kept to the share. The first release didn't do that, so a
	// container that it booked may hold more, and must outlast an upgrade.
	Binding bool `json:"binding,omitempty"`
	// DevicePath is the GPU's own node on the host, such as /dev/nvidia3. A simulated GPU has none.
	DevicePath string `json:"device,omitempty"`
	// NUMANode is -1 where the machine doesn't say.
	NUMANode int `json:"numa"`
	// NearCPUs is a list such as "0-15,32-47", or empty where the machine doesn't say.
	NearCPUs  string `json:"cpus,omitempty"`
	Simulated bool   `json:"simulated,omitempty"`
	// SliceMilli is the size of the slices that were booked. SliceFile is for CheckCurrent.
	SliceMilli int    `json:"slice,omitempty"`
	SliceFile  string `json:"slice_file,omitempty"`
}

type stored struct {
	Version int `json:"v"`
	Booking
}

// MemoryMiB returns the share's part of the memory that tasks can have. It rounds down, so that the
// shares of a GPU never add up to more than that.
func (b Booking) MemoryMiB() int64 {
	return (b.GPUMemoryMiB - b.ReservedMiB) * int64(b.Milli) / names.WholeGPU
}

// Encode returns the value for a key that starts with KeyPrefix.
func (b Booking) Encode() string {
	data, _ := json.Marshal(stored{formatVersion, b}) // Strings and numbers always encode.
	return string(data)
}

// FromEnv returns the bookings in a task's device environment, one for each device block, in the
// order of their keys. Never give it the task's own environment, which the jobspec writes.
func FromEnv(deviceEnv map[string]string) ([]Booking, error) {
	var bookings []Booking
	for _, key := range slices.Sorted(maps.Keys(deviceEnv)) {
		if !strings.HasPrefix(key, KeyPrefix) {
			continue
		}
		b, err := decode(deviceEnv[key])
		if err != nil {
			return nil, fmt.Errorf("read GPU booking %s: %w", key, err)
		}
		bookings = append(bookings, b)
	}
	return bookings, nil
}

func decode(value string) (Booking, error) {
	var s stored
	switch err := json.Unmarshal([]byte(value), &s); {
	case err != nil:
		return Booking{}, err
	case s.Version != formatVersion:
		return Booking{}, fmt.Errorf("format %d is unknown to this driver; upgrade it", s.Version)
	case s.UUID == "":
		return Booking{}, errors.New("it names no GPU")
	case s.Milli < 1 || s.Milli > names.WholeGPU:
		return Booking{}, fmt.Errorf("%d milli is not a share of one GPU", s.Milli)
	}
	return s.Booking, nil
}
