// Package sticky hands the data of an ended allocation to a new one on the same node. Nomad does
// that for a sticky disk only where it has itself replaced the one with the other.
package sticky

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"caravan/driver/internal/state"
	"caravan/driver/internal/supervisor"
	"caravan/internal/admission"
	"caravan/internal/gate"
)

const endPoll = 100 * time.Millisecond

var errRunning = errors.New("it has not ended")

// Takeover is one allocation's claim to the data of another.
type Takeover struct {
	Store state.Store
	Heir  state.Alloc
	// Previous is the gate.ShortID of the other. Any submitter can forge it.
	Previous string
	// Patience is how long the other may take to end.
	Patience time.Duration
}

// Run moves the data, and returns a sentence for the task's events, or "" if the takeover was
// already done. Data that can't be moved is no error: as under Nomad, the allocation then starts
// without it. After an error or a crash, another Run goes on where this one stopped.
func (t Takeover) Run(ctx context.Context) (report string, err error) {
	deadline := time.Now().Add(t.Patience)
	for {
		report, err = t.try(time.Now().Before(deadline))
		if !errors.Is(err, errRunning) {
			return report, err
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(endPoll):
		}
	}
}

func (t Takeover) try(mayWait bool) (string, error) {
	lock, err := t.Store.LockTakeovers()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if t.Heir.Takeover().Done {
		return "", nil
	}
	sources, err := t.sources()
	if errors.Is(err, errRunning) && mayWait {
		return "", err
	}
	if err != nil {
		report := fmt.Sprintf("%s of allocation %.8s: %v", admission.DiskNotMoved, t.Previous, err)
		return report, t.Heir.SaveTakeover(state.Takeover{Done: true})
	}
	from := sources[0].ID
	if err := t.Heir.SaveTakeover(state.Takeover{From: from}); err != nil {
		return "", err
	}
	report := t.move(sources)
	if err := t.Heir.SaveTakeover(state.Takeover{From: from, Done: true}); err != nil || strings.HasPrefix(report, admission.DiskNotMoved) {
		return report, err
	}
	for _, source := range sources {
		_ = Drop(source) // What is left of it is pruned later.
	}
	return report, nil
}

func (t Takeover) move(sources []state.Alloc) string {
	var moved []string
	var failures []string
	for _, source := range sources {
		dir := source.DataDir()
		folders, err := moveData(dir, t.Heir.NomadDir())
		moved = append(moved, folders...)
		if err != nil {
			first, _, _ := strings.Cut(err.Error(), "\n")
			failures = append(failures, fmt.Sprintf("%s; what was not moved is still in %s", first, dir))
		}
	}
	if len(failures) > 0 {
		return fmt.Sprintf("%s of allocation %.8s whole: %s", admission.DiskNotMoved, sources[0].ID, strings.Join(failures, "; "))
	}
	slices.Sort(moved)
	what := strings.Join(slices.Compact(moved), ", ")
	if what == "" {
		what = "it had no files that this one lacks"
	}
	return fmt.Sprintf("%s of allocation %.8s: %s", admission.DiskMoved, sources[0].ID, what)
}

// sources returns the allocations that hold the data, the newest first. That is not always the
// one that was named: an attempt that was rolled back may have taken all of its data, or a part.
func (t Takeover) sources() ([]state.Alloc, error) {
	// Both maps are by short ID, and have only the other allocations of the heir's namespace.
	allocs, heirOf := map[string]state.Alloc{}, map[string]string{}
	namespace, unrecorded := t.Heir.Namespace(), false
	for _, alloc := range t.Store.Allocs() {
		id := gate.ShortID(alloc.ID)
		switch its := alloc.Namespace(); {
		case its == "":
			unrecorded = unrecorded || id == t.Previous
		case its == namespace && alloc.ID != t.Heir.ID:
			allocs[id] = alloc
			if from := alloc.Takeover().From; from != "" {
				heirOf[gate.ShortID(from)] = id
			}
		}
	}
	newest := t.Previous
	for range len(heirOf) {
		if heir, taken := heirOf[newest]; taken {
			newest = heir
		}
	}
	var sources []state.Alloc
	for alloc, found := allocs[newest]; found; {
		if running(alloc) {
			return nil, errRunning
		}
		if _, err := os.Lstat(alloc.DataDir()); err == nil {
			sources = append(sources, alloc)
		}
		delete(allocs, gate.ShortID(alloc.ID))
		its := alloc.Takeover()
		alloc, found = allocs[gate.ShortID(its.From)]
		found = found && !its.Done
	}
	switch {
	case len(sources) > 0:
		return sources, nil
	case unrecorded:
		return nil, errors.New("an older driver ran it and did not record its namespace, so its data stays in its folder")
	}
	return nil, errors.New("its data is gone from this node, or it is not of this namespace")
}

// running reports whether any task of an allocation may still use its data.
func running(alloc state.Alloc) bool {
	for _, task := range alloc.Tasks() {
		if run, found, _ := task.Run(); found && supervisor.Attach(task, run).Alive() {
			return true
		}
	}
	// Tasks that wait, and those of other drivers, show by the socket of Nomad's Task API. Nomad
	// makes it as it sets a task up, and removes it when the allocation ends.
	entries, _ := os.ReadDir(alloc.NomadDir())
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		info, err := os.Lstat(filepath.Join(alloc.NomadDir(), entry.Name(), "secrets", "api.sock"))
		return err == nil && info.Mode().Type() == os.ModeSocket && entry.Name() != sharedFolder
	})
}
