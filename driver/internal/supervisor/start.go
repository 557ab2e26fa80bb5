package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"caravan/driver/internal/proc"
	"caravan/driver/internal/state"
	"caravan/internal/names"
)

// Start runs a task under a new supervisor, and returns once its command runs. The run is on
// disk before anything of the task starts, so a plugin that dies here leaves no stray.
func Start(id string, spec Spec, stdout, stderr *os.File) (*Client, error) {
	socket, err := listen(spec.StateDir)
	if err != nil {
		return nil, fmt.Errorf("make the supervisor's socket: %w", err)
	}
	specOut, specIn, specErr := os.Pipe()
	startedOut, startedIn, startedErr := os.Pipe()
	defer closeAll(specIn, startedOut)
	cmd := &exec.Cmd{
		// This path still works after an upgrade has replaced the program's file.
		Path: "/proc/self/exe", Args: []string{names.DriverPlugin, Verb, spec.Label}, Dir: "/",
		Env: []string{"GOMAXPROCS=1", "GOGC=off"}, SysProcAttr: spec.namespaces(),
		ExtraFiles: []*os.File{specOut, startedIn, socket, stdout, stderr},
	}
	if err = errors.Join(specErr, startedErr); err == nil {
		err = spec.startInNamespaces(cmd)
	}
	closeAll(specOut, startedIn, socket)
	if err != nil {
		return nil, fmt.Errorf("start the task's supervisor: %w", err)
	}
	client, err := record(id, spec, cmd.Process.Pid)
	if err == nil {
		err = handOver(spec, specIn, startedOut)
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	go func() { _ = cmd.Wait() }()
	return client, nil
}

func listen(stateDir string) (*os.File, error) {
	_ = os.Remove(filepath.Join(stateDir, socketName))
	listener, err := atSocket(stateDir, func(addr *net.UnixAddr) (*net.UnixListener, error) {
		return net.ListenUnix(addr.Net, addr)
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	return listener.File()
}

func record(id string, spec Spec, pid int) (*Client, error) {
	process, err := proc.Read(pid)
	if err != nil {
		return nil, err
	}
	dir := state.Task{Dir: spec.StateDir}
	run := state.Run{
		ID: id, BootID: proc.BootID(), PID: pid, Started: process.Started,
		Cgroup: spec.Cgroup, OOMKills: spec.Cgroup.OOMKills(), HardLimited: spec.HardLimited, PeerGPUs: spec.PeerGPUs,
	}
	return Attach(dir, run), dir.SaveRun(run)
}

func handOver(spec Spec, specIn, startedOut *os.File) error {
	var answer reply
	err := json.NewEncoder(specIn).Encode(spec)
	if err == nil {
		err = json.NewDecoder(startedOut).Decode(&answer)
	}
	if err != nil {
		return fmt.Errorf("the task's supervisor ended while starting: %w", err)
	}
	return answer.err()
}
