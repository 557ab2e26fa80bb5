package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"caravan/device/internal/host"
	"caravan/device/internal/store"
)

// longestCause is small because Nomad repeats a GPU's health for each of its slices.
const longestCause = 100

// present returns the records of the GPUs that have answered since the machine started. It may
// return some together with an error.
func present(dir store.Dir) ([]store.Record, error) {
	records, err := dir.Records()
	bootID := host.Live.BootID()
	records = slices.DeleteFunc(records, func(r store.Record) bool { return r.BootID != bootID })
	if len(records) == 0 && err == nil {
		err = fmt.Errorf("the plugin has recorded no GPU in %s since the machine started", dir)
	}
	slices.SortStableFunc(records, func(a, b store.Record) int { return cmp.Compare(a.GPU.Index, b.GPU.Index) })
	return records, err
}

func list(dir store.Dir, out io.Writer) error {
	records, err := present(dir)
	if len(records) == 0 {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Index\tUUID\tModel\tSlice\tRecorded fault\tXIDs since boot")
	for _, r := range records {
		faults, err := dir.Faults(r.GPU.UUID, r.BootID)
		text := cmp.Or(join(faults), "none")
		if err != nil {
			text = err.Error()
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%d milli\t%s\t%s\n", r.GPU.Index, r.GPU.UUID, r.GPU.Model, r.SliceMilli, text, formatXIDs(r.XIDs))
	}
	return errors.Join(err, table.Flush())
}

func join(faults []store.Fault) string {
	var texts []string
	for _, fault := range faults {
		texts = append(texts, fault.String())
	}
	return strings.Join(texts, "; ")
}

func formatXIDs(xids []store.XID) string {
	var texts []string
	for _, x := range xids {
		text := strconv.Itoa(x.Code)
		if x.Count > 1 {
			text += fmt.Sprintf(" (%d times)", x.Count)
		}
		texts = append(texts, text)
	}
	return cmp.Or(strings.Join(texts, ", "), "-")
}

func find(dir store.Dir, name string) (string, error) {
	records, err := present(dir)
	if len(records) == 0 {
		return "", err
	}
	records = slices.DeleteFunc(records, func(r store.Record) bool {
		return !strings.EqualFold(r.GPU.UUID, name) && strconv.Itoa(r.GPU.Index) != name
	})
	switch len(records) {
	case 0:
		return "", errors.Join(fmt.Errorf(`no GPU has the UUID or index %q; "list" shows them`, name), err)
	case 1:
		return records[0].GPU.UUID, nil
	default:
		return "", fmt.Errorf("%d GPUs have had the index %s; give a UUID", len(records), name)
	}
}

func clearFault(dir store.Dir, name string, out io.Writer) error {
	uuid, err := find(dir, name)
	if err != nil {
		return err
	}
	// A file that can't be read is removed too, since that is the way to end its fault.
	faults, readErr := dir.Faults(uuid, host.Live.BootID())
	var kept []store.Fault
	if len(faults) > 0 && faults[0].ByOperator() {
		// Whoever ends a maintenance may not know what else the GPU has had.
		kept = faults[1:]
	}
	switch err := dir.SetFaults(uuid, kept...); {
	case err != nil:
		return err
	case len(kept) > 0:
		fmt.Fprintf(out, "Cleared the operator's fault of %s. It stays unhealthy until it is cleared again: %s.\n", uuid, join(kept))
	case len(faults) > 0 || readErr != nil:
		fmt.Fprintf(out, "Cleared the fault of %s.\n", uuid)
	default:
		fmt.Fprintf(out, "%s has no recorded fault. A GPU that is lost, busy or in need of a reset becomes healthy when the cause is gone.\n", uuid)
	}
	return nil
}

func fail(dir store.Dir, name, cause string, out io.Writer) error {
	if cause == "" || len(cause) > longestCause || !utf8.ValidString(cause) || strings.ContainsFunc(cause, unicode.IsControl) {
		return fmt.Errorf("-cause must be one line of 1 to %d bytes of text", longestCause)
	}
	uuid, err := find(dir, name)
	if err != nil {
		return err
	}
	faults, err := dir.Faults(uuid, host.Live.BootID())
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	faults = slices.Insert(slices.DeleteFunc(faults, store.Fault.ByOperator), 0, store.Fault{Cause: cause, Time: time.Now().UTC()})
	if err := dir.SetFaults(uuid, faults...); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s is unhealthy until it is cleared.\n", uuid)
	return nil
}
