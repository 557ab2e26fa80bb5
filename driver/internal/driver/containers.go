package driver

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"caravan/driver/internal/config"
	"caravan/driver/internal/containers"
	"caravan/driver/internal/share"
	"caravan/internal/booking"
)

// containerPoll is how long a container may run before it has its hard limit. CUDA takes longer to start.
const containerPoll = 250 * time.Millisecond

// limitsContainers reports whether Docker's and Podman's tasks get the limits that ours do. Only root
// can look into them.
func (d *Driver) limitsContainers() bool {
	return d.config.LimitContainers && os.Geteuid() == 0 && d.gpus.IsOpen() &&
		(d.config.MemoryGuard != config.GuardOff || d.config.WantsHardLimit())
}

// watchContainers keeps each container to its shares, until ctx ends.
func (d *Driver) watchContainers(ctx context.Context) {
	finder, watched := containers.Finder{ProcDir: "/proc"}, map[string]context.CancelFunc{}
	ticker := time.NewTicker(containerPoll)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if !d.limitsContainers() {
			continue
		}
		found := finder.Find(time.Now())
		for id, stop := range watched {
			if _, runs := found[id]; !runs {
				stop()
				delete(watched, id)
			}
		}
		for id, container := range found {
			if watched[id] == nil {
				life, stop := context.WithCancel(ctx)
				watched[id] = stop
				go d.limitContainer(life, container)
			}
		}
	}
}

func (d *Driver) limitContainer(life context.Context, c containers.Container) {
	allocID, name := c.Task()
	// Nomad hands an event to the task that it names, whichever driver runs that.
	tell := func(message string) { d.emitTo(c.ID, allocID, name, message) }
	shares, err := share.FromEnv(c.Env)
	if err != nil {
		tell("Running without limits on GPU memory: " + err.Error())
		return
	}
	cgroupDir := ""
	if c.Cgroup != "" {
		cgroupDir = filepath.Join(d.limiter.Root, c.Cgroup)
	}
	s := sharer{id: allocID + "/" + name, fractions: realFractions(shares.GPUs), owns: c.Owns, tell: tell}
	hardLimited := false
	if !slices.ContainsFunc(shares.GPUs, func(b booking.Booking) bool { return !b.Binding }) {
		s.kill = func(string) error { return c.Kill() }
		hardLimited = d.setHardLimit(shares, cgroupDir, tell)
	}
	d.startGuard(life, s, hardLimited)
}
