package localcluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func (c *Cluster) envFile() string { return filepath.Join(c.config.Dir, "env") }

// WriteEnvFile writes Env as export lines to the file "env" of the cluster's folder, all at once,
// and returns its path. Only its owner can read it, since it may hold a token. The owner's IDs
// are as for os.Chown, where -1 means this process's.
func (c *Cluster) WriteEnvFile(uid, gid int) (string, error) {
	var text strings.Builder
	for _, entry := range c.Env() {
		key, value, _ := strings.Cut(entry, "=")
		fmt.Fprintf(&text, "export %s=%s\n", key, ShellWord(value))
	}
	if folders := c.foldersOffPath(); len(folders) > 0 {
		fmt.Fprintf(&text, "export PATH=%s:\"$PATH\"\n", ShellWord(strings.Join(folders, ":")))
	}
	draft := c.statePath("env")
	if err := os.WriteFile(draft, []byte(text.String()), 0o600); err != nil {
		return "", err
	}
	if err := os.Chown(draft, uid, gid); err != nil {
		return "", err
	}
	return c.envFile(), os.Rename(draft, c.envFile())
}

// foldersOffPath returns those of the cluster's gangctl and nomad that PATH doesn't lead to, as in a checkout.
func (c *Cluster) foldersOffPath() (folders []string) {
	for _, program := range []string{c.config.Programs.Gangctl, c.config.Programs.Nomad} {
		found, _ := exec.LookPath(filepath.Base(program)) // It is "" if there is none.
		if absolute, err := filepath.Abs(program); err == nil && found != absolute {
			folders = append(folders, filepath.Dir(absolute))
		}
	}
	return slices.Compact(folders)
}

// ShellWord quotes text for a POSIX shell, where that is needed.
func ShellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
