// Package proxy_test uses the stock nomad command through the proxy, on jobspecs without the hold.
package proxy_test

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// researcher is the policy of a user who may run jobs, and do no more.
const researcher = `
namespace "*" {
  policy       = "write"
  capabilities = ["alloc-node-exec"]
}
node { policy = "read" }
host_volume "*" { policy = "write" }
`

// startSecure starts a cluster with ACLs, mTLS and the proxy, whose commands have a researcher's token.
func startSecure(t *testing.T, nodes []harness.NodeSpec, config string) *harness.Cluster {
	c := harness.Start(t, harness.Options{
		Nodes: nodes, ACL: true, TLS: true, Proxy: true,
		Controller: harness.ControllerSpec{Config: "restart_delay = \"100ms\"\npreemption { min_run_time = \"0s\" }\n" + config},
	})
	return c.WithEnv("NOMAD_TOKEN=" + c.Token("researcher", researcher))
}

// spec describes a jobspec of one group, "g", with one task, "main". The zero values give a batch job of two members that
// each have 50 milli, and sleep.
type spec struct {
	id, kind, script string
	count, milli     int
	// meta, inJob, inGroup and inTask are further lines.
	meta, inJob, inGroup, inTask string
}

// noGPUs is a value for spec.milli.
const noGPUs = -1

const hold = `constraint {
  attribute = "${meta.gang_admitted}"
  operator  = "is_set"
}`

func (s spec) String() string {
	device := fmt.Sprintf(`device "nvidia/milligpu" { count = %d }`, cmp.Or(s.milli, 50))
	if s.milli == noGPUs {
		device = ""
	}
	return fmt.Sprintf(`job %q {
  type = %q
  meta {
    %s
  }
  %s
  group "g" {
    count = %d
    %s
    task "main" {
      driver = "caravan"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
      resources {
        cpu    = 20
        memory = 32
        %s
      }
      %s
    }
  }
}`, s.id, cmp.Or(s.kind, "batch"), s.meta, s.inJob, cmp.Or(s.count, 2), s.inGroup, cmp.Or(s.script, "echo up; exec sleep 600"), device, s.inTask)
}

// onJob runs a "nomad job" command on a jobspec, and returns its exit status and all that it printed.
func onJob(c *harness.Cluster, job fmt.Stringer, args ...string) (code int, output string) {
	c.T().Helper()
	cmd := c.Command("nomad", append(append([]string{"job"}, args...), "-")...)
	cmd.Stdin = strings.NewReader(job.String())
	result := c.Try(cmd)
	return result.Code, result.Stdout + result.Stderr
}

// expect is onJob for a command that must exit with a status, and print some texts.
func expect(c *harness.Cluster, code int, job fmt.Stringer, args string, texts ...string) string {
	c.T().Helper()
	got, output := onJob(c, job, strings.Fields(args)...)
	require.Equal(c.T(), code, got, output)
	for _, text := range texts {
		require.Contains(c.T(), output, text)
	}
	return output
}

// mustRun runs "nomad job run", which must return only once the job runs.
func mustRun(c *harness.Cluster, job spec, flags ...string) harness.Status {
	c.T().Helper()
	output := expect(c, 0, job, "run "+strings.Join(flags, " "))
	require.NotContains(c.T(), output, "failed to place")
	status := c.Status(job.id)
	require.Equal(c.T(), "running", status.State, output)
	return status
}

// storedJob returns a job as Nomad itself has it, or nil.
func storedJob(c *harness.Cluster, id string) *api.Job {
	c.T().Helper()
	job, _, err := c.API.Jobs().Info(id, c.Query())
	if err != nil {
		require.ErrorContains(c.T(), err, "404")
	}
	return job
}

// isGang reports whether Nomad has a job with the hold, or admitted.
func isGang(job *api.Job) bool {
	for _, c := range job.Constraints {
		if c.LTarget == "${meta.gang_admitted}" || strings.HasPrefix(c.LTarget, "caravan-admitted:") {
			return true
		}
	}
	return false
}

// waiter is a nomad command that runs in the background.
type waiter struct {
	c      *harness.Cluster
	mutex  sync.Mutex
	output bytes.Buffer
	done   chan struct{}
	code   int
}

func startNomad(c *harness.Cluster, stdin string, args ...string) *waiter {
	w := &waiter{c: c, done: make(chan struct{})}
	cmd := c.Command("nomad", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), w, w
	require.NoError(c.T(), cmd.Start())
	go func() {
		defer close(w.done)
		_ = cmd.Wait() // The exit status tells.
		w.code = cmd.ProcessState.ExitCode()
	}()
	return w
}

func startRun(c *harness.Cluster, job spec) *waiter {
	return startNomad(c, job.String(), "job", "run", "-")
}

func (w *waiter) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.output.Write(data)
}

func (w *waiter) printed() string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.output.String()
}

func (w *waiter) exited() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// waitsWith waits until the command has printed a text, and checks that it still runs.
func (w *waiter) waitsWith(text string) {
	w.c.T().Helper()
	w.c.Poll("the command to print "+text, func() error {
		if !w.exited() && !strings.Contains(w.printed(), text) {
			return fmt.Errorf("it has printed: %s", w.printed())
		}
		return nil
	})
	require.False(w.c.T(), w.exited(), w.printed())
}

// endsWith waits for the command's end, and checks its exit status and its output.
func (w *waiter) endsWith(code int, text string) {
	w.c.T().Helper()
	w.c.Poll("the command to exit", func() error {
		if !w.exited() {
			return fmt.Errorf("it has printed: %s", w.printed())
		}
		return nil
	})
	require.Equal(w.c.T(), code, w.code, w.printed())
	require.Contains(w.c.T(), w.printed(), text)
}
