//go:build chaos

package chaos_test

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/e2e/chaos/audit"
)

// witness keeps what Nomad says of allocations, since garbage collection takes them.
// The order in which it hears things makes no difference.
type witness struct {
	mutex  sync.Mutex
	allocs map[string]audit.Alloc
	// freed has the first index at which each allocation was seen to have given up its resources.
	freed map[string]uint64
	// revived has the job of each allocation that Nomad showed as live again after it had ended by itself.
	revived map[string]string
	// placed is closed, and replaced, when a gang gets a new allocation.
	placed chan struct{}
}

func watch(t *testing.T, nomad *servers) *witness {
	w := &witness{allocs: map[string]audit.Alloc{}, freed: map[string]uint64{}, revived: map[string]string{}, placed: make(chan struct{})}
	var following sync.WaitGroup
	following.Go(func() {
		for turn := 0; t.Context().Err() == nil; turn++ {
			w.follow(t.Context(), nomad.patient[turn%len(nomad.patient)])
			time.Sleep(100 * time.Millisecond)
		}
	})
	following.Go(func() { w.purgeRevived(t, nomad) })
	t.Cleanup(following.Wait)
	return w
}

// purgeRevived makes up for a fault of Nomad's. A paused leader that wakes can pass on a client's
// old report, and an allocation that has ended then holds its GPU for ever. The jobs without the
// hold are purged, as an operator would. Held jobs are Caravan's to deal with, and are only logged.
func (w *witness) purgeRevived(t *testing.T, nomad *servers) {
	handled := map[string]bool{}
	for turn := 0; t.Context().Err() == nil; turn++ {
		w.mutex.Lock()
		revived := maps.Clone(w.revived)
		w.mutex.Unlock()
		for alloc, job := range revived {
			if handled[alloc] {
				continue
			}
			if !isGang(job) {
				if _, _, err := nomad.clients[turn%len(nomad.clients)].Jobs().Deregister(job, true, nil); err != nil {
					continue
				}
			}
			t.Logf("Nomad took back the end of allocation %s of %s", alloc, job)
			handled[alloc] = true
		}
		time.Sleep(time.Second)
	}
}

// follow returns when the server fails or falls silent, as a paused one does.
func (w *witness) follow(ctx context.Context, client *api.Client) {
	const silence = 5 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silence, cancel)
	defer watchdog.Stop()
	// Index 1 asks for all the events that the server still has.
	stream, err := client.EventStream().Stream(ctx, map[api.Topic][]string{api.TopicAllocation: {"*"}}, 1, nil)
	if err != nil {
		return
	}
	for events := range stream {
		if events.Err != nil {
			return
		}
		watchdog.Reset(silence)
		for _, event := range events.Events {
			if alloc, err := event.Allocation(); err == nil && alloc != nil {
				stub := alloc.Stub()
				stub.AllocatedResources = alloc.AllocatedResources
				w.note(stub)
			}
		}
	}
}

// list notes every allocation that Nomad has, and returns the names of those that hold resources.
func (w *witness) list(client *api.Client) (live []string, err error) {
	allocs, _, err := client.Allocations().List(&api.QueryOptions{Params: map[string]string{"resources": "true"}})
	for _, alloc := range allocs {
		if w.note(alloc); holds(alloc) {
			live = append(live, alloc.Name)
		}
	}
	return live, err
}

func holds(alloc *api.AllocationListStub) bool {
	return !slices.Contains([]string{api.AllocClientStatusComplete, api.AllocClientStatusFailed, api.AllocClientStatusLost}, alloc.ClientStatus)
}

func (w *witness) note(seen *api.AllocationListStub) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	a, known := w.allocs[seen.ID]
	if !known {
		a = audit.Alloc{ID: seen.ID, Job: seen.JobID, Group: seen.TaskGroup, Name: seen.Name, Placed: time.Unix(0, seen.CreateTime), Created: seen.CreateIndex}
		for _, device := range seen.AllocatedResources.Tasks[taskName].Devices {
			a.GPU, a.Milli = a.GPU+device.Name, a.Milli+len(device.DeviceIDs)
		}
		if isGang(a.Job) {
			close(w.placed)
			w.placed = make(chan struct{})
		}
	}
	// Nomad frees a lost allocation's GPUs, though a client that returns reports it as running again.
	if !holds(seen) || strings.Contains(seen.DesiredDescription, "alloc is lost") {
		w.freed[a.ID] = min(cmp.Or(w.freed[a.ID], seen.ModifyIndex), seen.ModifyIndex)
	}
	if freed := w.freed[a.ID]; freed == 0 || seen.ModifyIndex < freed {
		a.Held = max(a.Held, seen.ModifyIndex)
	} else if a.Held >= freed {
		a.Held = freed - 1
	}
	stopped := seen.DesiredStatus != api.AllocDesiredStatusRun
	if freed := w.freed[a.ID]; freed != 0 && seen.ModifyIndex > freed && holds(seen) && !stopped {
		w.revived[a.ID] = a.Job
	}
	if (stopped || !holds(seen)) && (a.Left == 0 || seen.ModifyIndex < a.Left) {
		a.Left, a.LeftAt, a.Succeeded = seen.ModifyIndex, time.Unix(0, seen.ModifyTime), !stopped && endedByItself(seen)
	}
	w.allocs[a.ID] = a
}

func endedByItself(alloc *api.AllocationListStub) bool {
	task := alloc.TaskStates[taskName]
	if alloc.ClientStatus != api.AllocClientStatusComplete || task == nil || task.Failed {
		return false
	}
	end := slices.IndexFunc(task.Events, func(e *api.TaskEvent) bool { return e.Type == api.TaskKilling || e.Type == api.TaskTerminated })
	return end >= 0 && task.Events[end].Type == api.TaskTerminated && task.Events[end].ExitCode == 0
}

func (w *witness) nextPlacement() <-chan struct{} {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.placed
}

func (w *witness) testimony() map[string]audit.Alloc {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return maps.Clone(w.allocs)
}
