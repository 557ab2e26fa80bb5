package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"caravan/driver/internal/sandbox"
)

const hostProfile = "/etc/profile"

// loginProfile returns a bind of /etc/profile with a line that puts gangctl's folder back on PATH.
// Login shells read that file, and Debian's sets PATH anew.
func (t Task) loginProfile(gangctl string) ([]sandbox.Bind, error) {
	target, _ := filepath.EvalSymlinks(hostProfile)
	content, _ := os.ReadFile(target)
	if gangctl == "" || len(content) == 0 || !sandbox.Within(target, "/etc") {
		return nil, nil
	}
	dir := "'" + strings.ReplaceAll(filepath.Dir(gangctl), "'", `'\''`) + "'"
	content = fmt.Appendf(content, "\ncommand -v gangctl >/dev/null || PATH=\"$PATH\":%s\n", dir)
	source, err := t.writeForTask("profile", content)
	return []sandbox.Bind{{Source: source, Target: target}}, err
}

// writeForTask writes a file that any user can read to the task's state folder, and returns its path.
func (t Task) writeForTask(name string, content []byte) (string, error) {
	path := filepath.Join(t.State.Dir, name)
	err := os.WriteFile(path, content, 0o644)
	if err == nil {
		err = os.Chmod(path, 0o644)
	}
	if err != nil {
		return "", fmt.Errorf("write the task's %s: %w", name, err)
	}
	return path, nil
}
