// Package gate is the protocol by which the controller lets a gang start: the roster that it
// writes to a Nomad variable, and the files that the gate makes of it in each allocation.
package gate

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// RosterFile is where a template or a signal puts the gate's roster, relative to the task's folder.
const RosterFile = "secrets/roster"

// Dir is the gate's folder within the allocation's shared folder.
const Dir = "gang"

// The files that the gate writes, relative to the allocation's shared folder.
const (
	// HostFile has each member's address on a line, in rank order.
	HostFile = Dir + "/hosts"
	// PeersFile is a Peers in JSON.
	PeersFile = Dir + "/peers.json"
	// SecretFile holds a secret that the members of one attempt share.
	SecretFile = Dir + "/secret"
	// OpenFile is written last.
	OpenFile = Dir + "/open"
)

// ReleasedFile appears in the allocation's shared folder when the controller lets the commands
// run that were kept back. It is only for tasks to read: the driver goes by its own record.
const ReleasedFile = Dir + "/released"

// CheckpointFile appears in the allocation's shared folder just before its tasks get the signal to
// save their work and exit. A warning of the walltime leaves none.
const CheckpointFile = Dir + "/checkpoint"

// MarkCheckpoint writes CheckpointFile.
func MarkCheckpoint(sharedDir string) error {
	if err := write(sharedDir, nil, CheckpointFile); err != nil {
		return fmt.Errorf("write %s: %w", CheckpointFile, err)
	}
	return nil
}

// EnvCopy is where a template copies a task's EnvFile, relative to the task's folder.
const EnvCopy = "local/.gang.env"

// EnvFile is the file with a task's environment, relative to the allocation's shared folder.
func EnvFile(task string) string {
	sum := sha256.Sum256([]byte(task))
	return fmt.Sprintf("%s/%x.env", Dir, sum[:8])
}

// IsOpen reports whether the gate has let an allocation pass. sharedDir is the host's path of
// the allocation's shared folder.
func IsOpen(sharedDir string) bool {
	_, err := os.Lstat(filepath.Join(sharedDir, OpenFile))
	return err == nil
}

// TaskEnv returns the environment that the open gate gave a task.
func TaskEnv(sharedDir, task string) (map[string]string, error) {
	root, err := os.OpenRoot(sharedDir)
	if err != nil {
		return nil, fmt.Errorf("read the gang's environment: %w", err)
	}
	defer root.Close()
	data, err := root.ReadFile(EnvFile(task))
	if err != nil {
		return nil, fmt.Errorf("read the gang's environment: %w", err)
	}
	env := map[string]string{}
	for line := range strings.Lines(string(data)) {
		key, quoted, _ := strings.Cut(line, "=")
		var value string
		if err := json.Unmarshal([]byte(quoted), &value); err != nil {
			return nil, fmt.Errorf("read %s in %s: %w", key, EnvFile(task), err)
		}
		env[key] = value
	}
	return env, nil
}

// formatEnv writes what Nomad reads as a template and then as an environment file. Braces are
// escaped, so that no value can be taken for a template's action.
func formatEnv(env map[string]string) []byte {
	var out []byte
	for _, key := range slices.Sorted(maps.Keys(env)) {
		quoted, _ := json.Marshal(env[key]) // A string always encodes.
		out = fmt.Appendf(out, "%s=%s\n", key, strings.ReplaceAll(string(quoted), "{", `\u007b`))
	}
	return out
}

// MarkReleased writes ReleasedFile.
func MarkReleased(sharedDir string) error {
	if err := write(sharedDir, nil, ReleasedFile); err != nil {
		return fmt.Errorf("write %s: %w", ReleasedFile, err)
	}
	return nil
}

// open writes the files and then OpenFile.
func open(sharedDir string, files map[string][]byte) error {
	if err := write(sharedDir, files, OpenFile); err != nil {
		return fmt.Errorf("open the gate: %w", err)
	}
	return nil
}

// write writes the files and then an empty one, last. Tasks can write to the shared folder, so no
// link that they leave there is followed out of it.
func write(sharedDir string, files map[string][]byte, last string) error {
	root, err := os.OpenRoot(sharedDir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(Dir, 0o755); err != nil {
		return err
	}
	if err := root.Chmod(Dir, 0o755); err != nil {
		return err
	}
	for _, name := range append(slices.Collect(maps.Keys(files)), last) {
		if err := replaceFile(root, name, files[name]); err != nil {
			return err
		}
	}
	return nil
}

// replaceFile leaves a file that tasks of any user can read, whatever the agent's umask.
func replaceFile(root *os.Root, name string, data []byte) error {
	// The name is random because two plugin processes may open one gate at the same time.
	temporary := path.Join(Dir, ".new-"+rand.Text())
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return root.Rename(temporary, name)
}
