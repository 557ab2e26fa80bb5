// Package lab_test has three people share one cluster for a day, each with a token of their own.
package lab_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/postgrestest"
)

var prices = map[string]float64{"H100": 3, "A100": 2}

// lab has six GPUs, two controllers with proxies, PostgreSQL and a receiver of the job webhook.
type lab struct {
	*harness.Cluster
	// alice and bob work in the namespace "default". carol works in "vision", and may read the jobs of
	// "default", but neither their output nor change them.
	alice, bob, carol *harness.Cluster
	database          *postgrestest.Server
	webhook           *receiver
	// dir has the script work.sh, and the files that it reads and writes.
	dir string
	// submitters has who has submitted each job, by its ID.
	submitters map[string]*harness.Cluster
}

// workScript writes down when it starts and ends, and between those waits for a file with its exit code.
const workScript = `#!/bin/bash
dir=${0%/*} order=$1
stamp() { echo "$NOMAD_JOB_ID $NOMAD_ALLOC_ID $CARAVAN_GPU_MILLI $MODEL $EPOCHREALTIME" >>"$dir/stamps"; }
stamp
trap stamp EXIT
trap 'exit 130' INT TERM
until [[ -s $dir/$order ]]; do sleep 0.2; done
code=$(($(<"$dir/$order")))
echo "member $GANG_RANK ends with $code"
exit $code
`

func startLab(t *testing.T) lab {
	l := lab{database: harness.Postgres(t), webhook: startReceiver(t), dir: harness.TempDir(t), submitters: map[string]*harness.Cluster{}}
	require.NoError(t, os.WriteFile(l.dir+"/work.sh", []byte(workScript), 0o755))
	require.NoError(t, os.WriteFile(l.dir+"/stamps", nil, 0o644))
	controller := harness.ControllerSpec{Config: "preemption {\nmin_run_time = \"0s\"\n}\n" + l.webhook.config() +
		l.database.Config(fmt.Sprintf("prices = { H100 = %g, A100 = %g }", prices["H100"], prices["A100"]))}
	l.Cluster = harness.Start(t, harness.Options{ACL: true, Proxy: true, Controller: controller, Nodes: []harness.NodeSpec{
		{GPUs: 3, GPUModel: "H100", Env: []string{"MODEL=H100"}}, {GPUs: 3, GPUModel: "A100", Env: []string{"MODEL=A100"}},
	}})
	l.AddController(controller)
	_, err := l.API.Namespaces().Register(&api.Namespace{Name: "vision"}, nil)
	require.NoError(t, err)

	const rules = `
		node { policy = "read" }
		namespace "default" { capabilities = ["list-jobs", "parse-job", "read-job", "submit-job", "read-logs", "alloc-exec", "alloc-node-exec"] }`
	l.alice, l.bob = l.UserWithRules("alice", rules), l.UserWithRules("bob", rules)
	l.carol = l.In("vision").UserWithRules("carol", `
		node { policy = "read" }
		namespace "vision" { policy = "write" }
		namespace "default" { capabilities = ["list-jobs", "read-job"] }`)
	return l
}

// work submits the script, which ends when it is given the order. It returns the job's ID.
func (l lab) work(as *harness.Cluster, order string, flags ...string) string {
	l.T().Helper()
	return l.submit(as, slices.Concat([]string{"submit", "-retries", "0", "-memory", "64"}, flags, []string{"--", l.dir + "/work.sh", order})...)
}

// submit runs a gangctl command that prints a new job's ID.
func (l lab) submit(as *harness.Cluster, args ...string) string {
	l.T().Helper()
	id := strings.TrimSpace(as.Gangctl(args...))
	l.submitters[id] = as
	return id
}

// jobspec returns the file of a job that runs the script on one GPU. It gets further lines, such as the hold.
func (l lab) jobspec(as *harness.Cluster, id, order string, lines ...string) string {
	l.submitters[id] = as
	return l.WriteFile(id+".nomad.hcl", fmt.Sprintf(`job %q {
  type = "batch"
  %s
  meta {
    gang_max_restarts = "0"
  }
  group "g" {
    task "main" {
      driver = "caravan"
      config {
        command = %q
        args    = [%q]
      }
      resources {
        memory = 64
        device "nvidia/milligpu" {
          count = 1000
        }
      }
    }
  }
}`, id, strings.Join(lines, "\n"), l.dir+"/work.sh", order))
}

// order has the scripts that wait for it exit with the value of an expression in the shell's arithmetic.
func (l lab) order(name, exitCode string) {
	require.NoError(l.T(), os.WriteFile(l.dir+"/"+name, []byte(exitCode), 0o644))
}

// decode runs gangctl, and decodes the JSON that it prints.
func decode[T any](as *harness.Cluster, args ...string) (answer T) {
	as.T().Helper()
	require.NoError(as.T(), json.Unmarshal([]byte(as.Gangctl(args...)), &answer))
	return answer
}

// shown returns what gangctl prints, with single spaces between the words.
func shown(as *harness.Cluster, args ...string) string {
	as.T().Helper()
	return strings.Join(strings.Fields(as.Gangctl(args...)), " ")
}

// refused runs gangctl, which must fail with some text in its error and print nothing else.
func refused(as *harness.Cluster, text string, args ...string) {
	as.T().Helper()
	result := as.TryGangctl(args...)
	require.NotZero(as.T(), result.Code, args)
	require.Contains(as.T(), result.Stderr, text, args)
	require.Empty(as.T(), result.Stdout, args)
}
