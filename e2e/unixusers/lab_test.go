// Package unixusers_test runs tasks as their owners' Unix users on real agents. The accounts exist only in a
// mount namespace of the node's own.
package unixusers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/userproof/userprooftest"
)

const (
	aliceID, bobID = 41001, 41002
	// teamID is a further group of alice's.
	teamID = 42000
)

// lab is a cluster with ACLs whose node has homes for alice and bob.
type lab struct {
	*harness.Cluster
	homes string
	// config is the controller's.
	config string
}

// startLab starts the controller with unix_users if enabled is set. The driver always wants proof.
func startLab(t *testing.T, enabled bool, proofTimeout string) lab {
	if os.Geteuid() != 0 {
		t.Skip("only a Nomad agent that runs as root can change a task's user")
	}
	dir := harness.TempDir(t)
	l := lab{homes: dir + "/home"}
	accounts := map[string]string{"group": fmt.Sprintf("team:x:%d:alice\n", teamID)}
	for name, id := range map[string]int{"alice": aliceID, "bob": bobID} {
		accounts["passwd"] += fmt.Sprintf("%[1]s:x:%[2]d:%[2]d::%[3]s/%[1]s:/bin/sh\n", name, id, l.homes)
		l.makeFolder(t, name, id, id, 0o700)
	}
	l.makeFolder(t, "team", 0, teamID, 0o770)
	for file, added := range accounts {
		hosts, err := os.ReadFile("/etc/" + file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(dir+"/"+file, append([]byte(added), hosts...), 0o644))
	}

	key, keyFile := userprooftest.NewKey(t)
	node := harness.NodeSpec{
		GPUs: 2, DriverConfig: fmt.Sprintf("user_proof_keys = [%q]\nuser_proof_timeout = %q\n", key.Public(), proofTimeout),
		Wrapper: []string{"unshare", "--mount", "sh", "-c", `mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/group" /etc/group && exec "$@"`, dir},
	}
	node.Confine("required", []string{"rwx:" + l.homes})
	l.config = fmt.Sprintf("restart_delay = \"1s\"\nunix_users {\nkey_file = %q\nusers = { ci = \"\", \"Ann Lee\" = \"41003\" }\n}", keyFile)
	options := harness.Options{ACL: true, Nodes: []harness.NodeSpec{node}}
	if enabled {
		options.Controller.Config = l.config
	}
	l.Cluster = harness.Start(t, options)
	return l
}

func (l lab) makeFolder(t *testing.T, name string, uid, gid int, mode os.FileMode) {
	path := filepath.Join(l.homes, name)
	require.NoError(t, os.MkdirAll(path, 0o755))
	require.NoError(t, os.Chown(path, uid, gid))
	require.NoError(t, os.Chmod(path, mode))
}

// ownerOf waits for a file below the homes, and returns its user's ID.
func (l lab) ownerOf(file string) int {
	var info os.FileInfo
	l.Poll(file+" to be written", func() (err error) {
		info, err = os.Stat(filepath.Join(l.homes, file))
		return err
	})
	return int(info.Sys().(*syscall.Stat_t).Uid)
}

// run submits a jobspec with gangctl, which makes the token known.
func run(c *harness.Cluster, jobspec string) harness.Result {
	return c.TryGangctl("run", "-detach", c.WriteFile("job.nomad.hcl", jobspec))
}

func mustRun(c *harness.Cluster, jobspec string) {
	result := run(c, jobspec)
	require.Zero(c.T(), result.Code, result)
}

// job returns a batch job of one group. The tasks may be any lines of the group.
func job(id string, count int, meta string, tasks ...string) string {
	return fmt.Sprintf("job %q {\ntype = \"batch\"\nmeta {\n%s\n}\ngroup \"g\" {\ncount = %d\n%s\n}\n}", id, meta, count, strings.Join(tasks, "\n"))
}

func task(name, script string, lines ...string) string {
	return fmt.Sprintf("task %q {\ndriver = \"caravan\"\nconfig {\ncommand = \"sh\"\nargs = [\"-c\", %q]\n}\nresources {\ncpu = 10\nmemory = 64\n}\n%s\n}",
		name, script, strings.Join(lines, "\n"))
}

func lifecycle(hook string, sidecar bool) string {
	return fmt.Sprintf("lifecycle {\nhook = %q\nsidecar = %t\n}", hook, sidecar)
}

// registerChanged registers a job again with the view's token, as it is in Nomad but for a change.
func registerChanged(c *harness.Cluster, id string, change func(job *api.Job, main *api.Task)) {
	job, _, err := c.API.Jobs().Info(id, nil)
	require.NoError(c.T(), err)
	change(job, job.TaskGroups[0].Tasks[0])
	_, _, err = c.API.Jobs().Register(job, &api.WriteOptions{AuthToken: c.OwnToken()})
	require.NoError(c.T(), err)
}

// waitEvent waits until a task of the job has an event with some text.
func waitEvent(c *harness.Cluster, id, text string) {
	c.Poll(fmt.Sprintf("a task of %s to have the event %q", id, text), func() error {
		var events []string
		for _, alloc := range c.Allocs(id) {
			for _, state := range alloc.TaskStates {
				for _, event := range state.Events {
					events = append(events, event.DisplayMessage)
				}
			}
		}
		if all := strings.Join(events, "\n"); !strings.Contains(all, text) {
			return fmt.Errorf("there are:\n%s", all)
		}
		return nil
	})
}
