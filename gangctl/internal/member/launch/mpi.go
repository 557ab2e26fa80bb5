package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

// MPI runs the command as one MPI world over all members.
func (l *Launcher) MPI(ctx context.Context) error {
	if err := l.requireFramework("mpi"); err != nil {
		return err
	}
	if len(l.args) > 0 && !slices.Contains([]string{"mpirun", "mpiexec", "prterun", "orterun"}, filepath.Base(l.args[0])) {
		_, slots := hostFile(l.gang.Workers)
		l.args = append([]string{"mpirun", "-n", strconv.Itoa(slots)}, l.args...)
	}
	return l.Serve(ctx)
}

// serveMPI is Serve with a host file, which mpirun finds through its environment.
func (l *Launcher) serveMPI(ctx context.Context) error {
	dir, err := os.MkdirTemp(l.env.Get("NOMAD_TASK_DIR"), "mpi-")
	if err != nil {
		return fmt.Errorf("make a folder for Open MPI: %w", err)
	}
	defer os.RemoveAll(dir)
	hosts, _ := hostFile(l.gang.Workers)
	path := filepath.Join(dir, "hosts")
	if err := os.WriteFile(path, []byte(hosts), 0o644); err != nil {
		return fmt.Errorf("write the host file: %w", err)
	}
	l.env = step.Env{"OMPI_MCA_orte_default_hostfile=" + path, "PRTE_MCA_prte_default_hostfile=" + path}.With(l.env...).
		With(gate.EnvHostFile + "=" + path)
	return l.run(ctx, nil, program{argv: l.args})
}

// hostFile gives each member a slot for each of its GPUs, or else one.
func hostFile(members []gate.Peer) (text string, slots int) {
	var lines strings.Builder
	for _, peer := range members {
		fmt.Fprintf(&lines, "%s slots=%d\n", gate.MPIHost(peer.Rank), max(peer.GPUs, 1))
		slots += max(peer.GPUs, 1)
	}
	return lines.String(), slots
}

func (l *Launcher) requireFramework(name string) error {
	if l.env.Get(gate.EnvFramework) != name {
		return fmt.Errorf("the job's meta must have gang_framework = %q", name)
	}
	if have, need := len(l.gang.Self.Ports), gate.PortCount(name); have < need {
		return fmt.Errorf("this member has %d ports, and %s needs %d", have, name, need)
	}
	return nil
}

// RemoteShell stands in for ssh: the first argument names a member, and the others are shell text to
// run there. Open MPI calls it to start its daemons.
func (l *Launcher) RemoteShell(ctx context.Context) error {
	if len(l.args) < 2 {
		return errors.New("needs a host and a command")
	}
	peer, err := findPeer(l.gang.All, l.args[0])
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	link := l.gang.Link(peer, l.gang.NewRequest(step.Need{}, dir))
	defer link.Close()
	connecting, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	var result step.Result
	if _, err = link.Connect(connecting); err == nil {
		result, err = link.Run(ctx, step.Spec{Command: l.remoteCommand()}, l.stdout, l.stderr)
	}
	if err != nil {
		return fmt.Errorf("rank %d: %w", peer.Rank, err)
	}
	return ExitStatus(result.Status())
}

// remoteCommand joins its words as ssh does. Open MPI names its files by the machine, so members
// that share one must keep them apart. Its daemon stays attached, so that it ends with mpirun
// and its errors are seen.
func (l *Launcher) remoteCommand() string {
	const separateFolders = `d=$(mktemp -d) && m=$(mktemp -d /dev/shm/mpi-XXXXXX 2>/dev/null || mktemp -d) || exit
trap 'rm -rf "$d" "$m"' EXIT
export TMPDIR="$d" OMPI_MCA_btl_sm_backing_directory="$m" OMPI_MCA_btl_vader_backing_directory="$m" OMPI_MCA_osc_sm_backing_directory="$m"
`
	text := strings.Join(l.args[1:], " ")
	if regexp.MustCompile(`\b(prted|orted) `).MatchString(text) {
		return separateFolders + strings.Replace(text, " --daemonize", "", 1)
	}
	return text
}

func findPeer(peers []gate.Peer, host string) (gate.Peer, error) {
	matches := slices.DeleteFunc(slices.Clone(peers), func(p gate.Peer) bool {
		return gate.MPIHost(p.Rank) != host && p.Address != host
	})
	switch len(matches) {
	case 0:
		return gate.Peer{}, fmt.Errorf("%q is no member of this gang, whose names are %s to %s", host, gate.MPIHost(0), gate.MPIHost(len(peers)-1))
	case 1:
		return matches[0], nil
	}
	return gate.Peer{}, fmt.Errorf("%d members have the address %s; name one, such as %s", len(matches), host, gate.MPIHost(matches[0].Rank))
}
