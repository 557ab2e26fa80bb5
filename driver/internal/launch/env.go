package launch

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"caravan/driver/internal/share"
	"caravan/internal/admission"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (t Task) environ(who account, setup Setup, gangctl string) ([]string, error) {
	env := t.defaultEnv(who)
	maps.Copy(env, t.ncclDefaults(setup))
	for key, value := range t.Nomad.GetEnv() {
		// Without isolation Nomad passes on the agent's variables, which describe another process.
		if _, ours := env[key]; !ours || t.Plugin.Isolated() || value != os.Getenv(key) {
			env[key] = value
		}
	}
	maps.Copy(env, setup.GangEnv)
	delete(env, admission.EnvKey)
	t.Shares.SetEnv(env, share.Showing{
		Ordinals: setup.Ordinals, HardLimited: setup.HardLimited,
		PyTorchFraction: *cmp.Or(t.Config.PyTorchFraction, &t.Plugin.PyTorchFraction),
	})
	if t.UsesMPS() {
		t.Plugin.MPS.SetEnv(env, t.Shares.GPUs)
	}
	env["PATH"] = cmp.Or(env["PATH"], defaultPath)
	if dir := filepath.Dir(gangctl); gangctl != "" && !slices.Contains(filepath.SplitList(env["PATH"]), dir) {
		env["PATH"] += ":" + dir
	}
	var environ []string
	for _, key := range slices.Sorted(maps.Keys(env)) {
		entry := key + "=" + env[key]
		if strings.ContainsRune(entry, 0) {
			return nil, fmt.Errorf("the task's variable %q holds a NUL byte", key)
		}
		environ = append(environ, entry)
	}
	return environ, nil
}

// defaultEnv is what the job may override. An isolated task gets only these of the agent's variables.
func (t Task) defaultEnv(who account) map[string]string {
	env := map[string]string{"PWD": t.workDir()}
	if who.ids != nil {
		env["USER"], env["LOGNAME"], env["HOME"] = who.name, who.name, cmp.Or(who.home, t.Dir())
	}
	if !t.Plugin.Isolated() {
		return env
	}
	env["HOME"], env["TMPDIR"] = t.Dir(), "/tmp"
	if t.AsOwner && t.showsWritable(who.home) {
		env["HOME"] = who.home
	}
	for _, key := range append([]string{"PATH", "LANG", "LC_ALL", "TZ"}, t.Plugin.PassEnv...) {
		if value, set := os.LookupEnv(key); set {
			env[key] = value
		}
	}
	return env
}

// findGangctl looks beside the plugin, then on the agent's PATH. It returns "" if there is none.
func findGangctl() string {
	self, _ := os.Executable()
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), "gangctl"), "gangctl"} {
		if path, err := exec.LookPath(candidate); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}
