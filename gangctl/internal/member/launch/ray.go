package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// Ray runs a Ray head and the command on rank 0, and a Ray worker on each other member.
func (l *Launcher) Ray(ctx context.Context) error {
	if err := l.requireFramework("ray"); err != nil {
		return err
	}
	capacity, err := step.CapacityOf(l.env)
	if err != nil {
		return err
	}
	// Ray opens its ports well before a driver can connect, so only its output shows when it is ready.
	started, head := watchOutput(l.stdout, "Ray runtime started"), l.env.Get("RAY_ADDRESS")
	l.env = l.env.With("PYTHONUNBUFFERED=1")
	startLock := filepath.Join(os.TempDir(), fmt.Sprintf("gangctl-ray-%d-%s.lock", os.Getuid(), head))
	defer os.Remove(startLock)
	node := program{argv: rayArgs(l.gang.Self, capacity, l.env), stdout: started}
	node.waitUntilReady = func(waiting context.Context) error {
		if !l.isMaster() {
			if err := l.awaitMaster(waiting); err != nil {
				return err
			}
		}
		return lockUntil(waiting, startLock, started.seen)
	}
	if l.isMaster() {
		node.argv = append(node.argv, "--head", "--port="+strconv.Itoa(l.gang.Self.Ports[gate.RendezvousPort]), "--include-dashboard=false", "--disable-usage-stats")
		l.stopCloudDetection()
	} else {
		node.argv = append(node.argv, "--address="+head)
	}
	return l.run(ctx, []program{node}, program{argv: l.args, waitUntilReady: started.wait})
}

func (l *Launcher) awaitMaster(ctx context.Context) error {
	link := l.gang.Link(l.gang.Workers[0], l.gang.NewRequest(step.Need{}, "/"))
	defer link.Close()
	if _, err := link.Connect(ctx); err != nil {
		return fmt.Errorf("wait for the head: %w", err)
	}
	return nil
}

// lockUntil waits for a lock on a file, and holds it until done is closed. It makes Ray nodes start
// one at a time: nodes that share a temporary folder and start together choose the same names for
// their sockets.
func lockUntil(ctx context.Context, path string, done <-chan struct{}) error {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	err = poll(ctx, "another Ray node of this machine to start", func() bool {
		return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
	})
	if err != nil {
		return errors.Join(err, file.Close())
	}
	go func() {
		<-done
		_ = file.Close() // Nothing was written.
	}()
	return nil
}

// stopCloudDetection keeps Ray's head from asking cloud metadata addresses where it runs, which
// it does even with usage statistics off, unless the home folder has this file. A home folder
// that is not the task's own is left alone.
func (l *Launcher) stopCloudDetection() {
	if home := l.env.Get("HOME"); l.gang.OwnsPath(home) {
		if file, err := os.OpenFile(filepath.Join(home, "ray_bootstrap_config.yaml"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = file.WriteString("{}\n") // Ray takes an empty file as well.
			_ = file.Close()
		}
	}
}

// isMaster reports whether this member runs the framework's head or master.
func (l *Launcher) isMaster() bool { return l.gang.Self.Rank == l.gang.Workers[0].Rank }

// rayArgs keeps a node to the member's ports and resources. Ray would take the whole machine.
func rayArgs(self gate.Peer, capacity step.Capacity, env step.Env) []string {
	argv := []string{
		"ray", "start", "--block", "--node-ip-address=" + gate.RayAddress(self.Address), "--min-worker-port=0", "--max-worker-port=0",
		"--num-cpus=" + strconv.Itoa(capacity.CPUs), "--num-gpus=" + strconv.Itoa(len(capacity.GPUs)),
	}
	for i, flag := range gate.RayPortFlags() {
		argv = append(argv, fmt.Sprintf("--%s=%d", flag, self.Ports[gate.StepPort+1+i]))
	}
	if mib, err := strconv.ParseInt(env.Get("NOMAD_MEMORY_LIMIT"), 10, 32); err == nil {
		const leastStore = 80 // MiB. Ray refuses a smaller object store.
		store := max(mib*3/10, leastStore)
		argv = append(argv, fmt.Sprintf("--object-store-memory=%d", store<<20), fmt.Sprintf("--memory=%d", max(mib-store, 1)<<20))
	}
	return argv
}
