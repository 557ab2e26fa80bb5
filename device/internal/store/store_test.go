package store

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/internal/booking"
	"caravan/internal/gpu"
)

func TestFormat1(t *testing.T) {
	dir := Dir("testdata/v1")
	records, err := dir.Records()
	require.NoError(t, err)
	require.Equal(t, []Record{{
		Version: 1, GPU: gpu.Info{Index: 3, UUID: "GPU-a", Model: "L40S", MemoryMiB: 46068, Minor: 2, NUMANode: 1},
		BootID: "boot-1", SliceMilli: 10, Booked: true, CountedECC: 2,
	}}, records)
	faults, err := dir.Faults("GPU-a", "boot-1")
	require.NoError(t, err)
	require.Equal(t, []Fault{{Cause: "XID 79", Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), BootID: "boot-1"}}, faults)
}

func TestFirstReleaseReadsTheFirstOfSeveralFaults(t *testing.T) {
	dir := Dir(t.TempDir())
	first := Fault{Cause: "XID 79", Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), BootID: "boot-1"}
	require.NoError(t, dir.SetFaults("GPU-a", first, Fault{Cause: "XID 95"}))
	old, err := read[map[string]any]("testdata/v1/GPU-a.fault")
	require.NoError(t, err)
	written, err := read[map[string]any](dir.path("GPU-a", faultSuffix))
	require.NoError(t, err)
	require.Subset(t, *written, *old)
}

func TestDriverReadsTheSliceSize(t *testing.T) {
	dir := Dir(t.TempDir())
	require.NoError(t, dir.SetRecord(Record{GPU: gpu.Info{UUID: "GPU-a"}, SliceMilli: 10}))
	require.NoError(t, booking.Booking{SliceMilli: 10, SliceFile: dir.RecordPath("GPU-a")}.CheckCurrent())
	require.Error(t, booking.Booking{SliceMilli: 1, SliceFile: dir.RecordPath("GPU-a")}.CheckCurrent())
}

func TestOneDamagedRecordHidesNoOther(t *testing.T) {
	dir := Dir(t.TempDir())
	require.NoError(t, dir.SetRecord(Record{GPU: gpu.Info{UUID: "../GPU-a"}}))
	for _, text := range []string{"", "{", "[]", `{"v":2}`, `{"v":1,"gpu":5}`} {
		require.NoError(t, os.WriteFile(dir.RecordPath("GPU-b"), []byte(text), 0o600))
		records, err := dir.Records()
		require.ErrorIs(t, err, ErrDamaged)
		require.ErrorContains(t, err, filepath.Join(string(dir), "GPU-b.json"))
		require.Len(t, records, 1)
	}
}
