// Package cohort lets the isolated members of a gang that share a node reach each other as NCCL needs
// for NVLink: through one /dev/shm, with each other's GPUs open to them.
//
// NCCL fails if a rank on its own machine has a GPU that it can't open, and a task's devices are fixed
// when it starts. So the tasks that are waiting when the first of them runs become a cohort, which is
// then closed. Those that come later form another, which NCCL takes for another machine.
package cohort

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"caravan/driver/internal/state"
	"caravan/driver/internal/supervisor"
	"caravan/internal/booking"
	"caravan/internal/names"
)

// Member is one task's place among its gang's on this node.
type Member struct {
	Store state.Store
	Gang  state.Gang
	// Self has the task's ID, Dir and GPUs, which come from Nomad's booking and from no jobspec.
	Self state.Peer
}

// Cohort is what a task that is about to run needs to know of the others.
type Cohort struct {
	ID string
	// Size counts the tasks, and Position is this one's among them, from 0.
	Size, Position int
	// PeerGPUs are the GPUs that only the others have booked.
	PeerGPUs []booking.Booking
	// IPC is the IPC namespace of a task that already runs, or nil.
	IPC *os.File
}

// ShmDir is the host's folder that the tasks have as /dev/shm. Only root can enter its parent.
func (c Cohort) ShmDir() string { return filepath.Join(shmParent(c.ID), "shm") }

func shmParent(id string) string { return names.SharedMemoryPrefix + id }

// Join records that the task is waiting to run.
func (m Member) Join() error {
	return m.update(func(peers []state.Peer, _ int) error { return nil })
}

// Run closes the task's cohort unless that is done, and calls plan and then start while no task can
// leave it. plan returns the value for state.Peer.Counts, which is on record before the task starts.
func (m Member) Run(plan func(Cohort) (counts []string), start func() error) error {
	return m.update(func(peers []state.Peer, self int) error {
		if peers[self].Cohort == "" {
			if err := closeCohort(peers); err != nil {
				return fmt.Errorf("make the gang's shared memory: %w", err)
			}
		}
		cohort := cohortOf(peers, self)
		if cohort.IPC != nil {
			defer cohort.IPC.Close()
		}
		peers[self].Counts = plan(cohort)
		if err := m.Gang.SavePeers(peers); err != nil {
			return fmt.Errorf("record the gang's tasks: %w", err)
		}
		return start()
	})
}

// closeCohort puts all waiting tasks in a new one.
func closeCohort(peers []state.Peer) error {
	cohort := Cohort{ID: rand.Text()}
	if err := os.Mkdir(shmParent(cohort.ID), 0o700); err != nil {
		return err
	}
	err := errors.Join(os.Symlink(peers[0].Dir, filepath.Join(shmParent(cohort.ID), names.SharedMemoryOwner)),
		os.Mkdir(cohort.ShmDir(), 0o700), os.Chmod(cohort.ShmDir(), 0o777|os.ModeSticky))
	if err != nil {
		return errors.Join(err, os.RemoveAll(shmParent(cohort.ID)))
	}
	for i := range peers {
		if peers[i].Cohort == "" && !peers[i].Ended {
			peers[i].Cohort = cohort.ID
		}
	}
	return nil
}

func cohortOf(peers []state.Peer, self int) Cohort {
	cohort := Cohort{ID: peers[self].Cohort}
	for i, peer := range peers {
		if peer.Cohort != cohort.ID {
			continue
		}
		if i == self {
			cohort.Position = cohort.Size
		}
		if cohort.Size++; i == self || peer.Ended {
			continue
		}
		for _, gpu := range peer.GPUs {
			if !has(peers[self].GPUs, gpu) && !has(cohort.PeerGPUs, gpu) {
				cohort.PeerGPUs = append(cohort.PeerGPUs, gpu)
			}
		}
		if dir := procDir(peer); dir != "" && cohort.IPC == nil {
			cohort.IPC, _ = os.Open(dir + "/ns/ipc") // It may just have ended.
		}
	}
	return cohort
}

// Leave records the task's end, and takes its GPUs out of the others' /dev before Nomad can book
// them again.
func (m Member) Leave() error {
	return m.update(leave)
}

func leave(peers []state.Peer, self int) error {
	peers[self].Ended = true
	id := peers[self].Cohort
	if id == "" {
		return nil
	}
	left := slices.DeleteFunc(slices.Clone(peers), func(p state.Peer) bool { return p.Ended || p.Cohort != id })
	if len(left) == 0 {
		return os.RemoveAll(shmParent(id))
	}
	var errs []error
	for _, gpu := range peers[self].GPUs {
		if gpu.DevicePath == "" || slices.ContainsFunc(left, func(p state.Peer) bool { return has(p.GPUs, gpu) }) {
			continue
		}
		for _, peer := range left {
			if dir := procDir(peer); dir != "" && !slices.Contains(peer.Counts, gpu.UUID) {
				if err := os.Remove(dir + "/root/dev/" + filepath.Base(gpu.DevicePath)); !errors.Is(err, fs.ErrNotExist) {
					errs = append(errs, err)
				}
			}
		}
	}
	return errors.Join(errs...)
}

// Prune ends the tasks whose ends no plugin saw, once their allocations have been collected.
func Prune(store state.Store) error {
	if len(store.Gangs()) == 0 {
		return nil
	}
	lock, err := store.LockGangs()
	if err != nil {
		return err
	}
	defer lock.Close()
	var errs []error
	for _, gang := range store.Gangs() {
		peers, err := gang.Peers()
		if err != nil {
			errs = append(errs, err)
			continue
		}
		for i, peer := range peers {
			if _, err := os.Stat(peer.Dir); !peer.Ended && errors.Is(err, fs.ErrNotExist) {
				errs = append(errs, leave(peers, i))
			}
		}
		errs = append(errs, gang.SavePeers(peers))
	}
	return errors.Join(errs...)
}

// update changes the record under its lock. The task is added first if it is not there.
func (m Member) update(change func(peers []state.Peer, self int) error) error {
	lock, err := m.Store.LockGangs()
	if err != nil {
		return fmt.Errorf("lock the record of the gang's tasks: %w", err)
	}
	defer lock.Close()
	peers, err := m.Gang.Peers()
	if err != nil {
		return err
	}
	self := slices.IndexFunc(peers, func(p state.Peer) bool { return p.ID == m.Self.ID })
	if self < 0 {
		self, peers = len(peers), append(peers, m.Self)
	}
	return errors.Join(change(peers, self), m.Gang.SavePeers(peers))
}

// procDir returns the /proc folder of a task's supervisor, or "" unless that runs in a root of its
// own. A supervisor that a dying plugin left behind may still have the host's.
func procDir(peer state.Peer) string {
	task := state.Task{Dir: peer.Dir}
	run, found, err := task.Run()
	if !found || err != nil || run.ID != peer.ID || !supervisor.Attach(task, run).Alive() {
		return ""
	}
	dir := fmt.Sprint("/proc/", run.PID)
	own, ownErr := os.Stat(dir + "/root/dev")
	hosts, hostsErr := os.Stat("/dev")
	if ownErr != nil || hostsErr != nil || os.SameFile(own, hosts) {
		return ""
	}
	return dir
}

func has(gpus []booking.Booking, gpu booking.Booking) bool {
	return slices.ContainsFunc(gpus, func(b booking.Booking) bool { return b.UUID == gpu.UUID })
}
