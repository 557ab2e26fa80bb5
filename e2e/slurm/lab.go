package slurm

import (
	"fmt"
	"net/http"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// This file describes one small lab's cluster twice: for Slurm, and for Caravan.

const (
	nodeCPUs         = 32
	nodeMemoryMiB    = 64000
	defaultPartition = "main"
	// FirstJobID is the least job ID in both labs. IDs so large can be told from the other numbers in an output.
	FirstJobID = 70001
)

var labNodes = []node{
	{Name: "node-1", Partition: defaultPartition, GPUType: "h100", GPUs: 2, Shards: 8, Features: "ib,fast"},
	{Name: "node-2", Partition: defaultPartition, GPUType: "h100", GPUs: 2, Shards: 8, Features: "ib,fast"},
	{Name: "node-3", Partition: defaultPartition, GPUType: "h100", GPUs: 2, Shards: 8, Features: "ib,bigdisk"},
	{Name: "node-4", Partition: "old", GPUType: "v100", GPUs: 2, Shards: 8},
}

const labConfig = `
queue "general" { default_for = ["default", "chains"] }
queue "cv" {}

slurm {
  cluster_name           = "lab"
  default_partition      = "main"
  default_memory_per_cpu = "1000MiB"
  shards_per_gpu         = 4

  partition "main" { pool = "default" }
  partition "old" { pool = "old" }
  account "vision" { queue = "cv" }
  qos "normal" {}
  qos "high" { priority = 70 }
  gpu_type "h100" { models = ["H100"] }
  gpu_type "v100" { models = ["V100"] }
}
`

const labPolicy = `
namespace "*" { capabilities = ["list-jobs", "read-job", "submit-job", "read-logs", "alloc-exec", "alloc-node-exec", "alloc-lifecycle"] }
node { policy = "read" }
`

// StartRealLab starts the lab under Slurm, with accounting. Settings are further lines of slurm.conf.
func StartRealLab(t testing.TB, settings ...string) *Cluster {
	t.Helper()
	return start(t, shape{Nodes: labNodes, Accounts: []string{"general", "vision"}, Settings: slices.Concat([]string{
		"SelectTypeParameters=CR_CPU_Memory", "DefMemPerCPU=1000", "MaxJobCount=30000", fmt.Sprint("FirstJobId=", FirstJobID),
	}, settings)})
}

// StartLab starts the lab under Caravan, with ACLs on. Slurm's commands run with the token of an ordinary
// user, who has the name of this process's. The second result is the operator's view.
func StartLab(t testing.TB) (*Cluster, *harness.Cluster) {
	t.Helper()
	options := harness.Options{ACL: true, Controller: harness.ControllerSpec{Config: labConfig}}
	for _, n := range labNodes {
		spec := harness.NodeSpec{GPUs: n.GPUs, GPUModel: strings.ToUpper(n.GPUType), MemoryMB: nodeMemoryMiB}
		if n.Features != "" {
			spec.Meta = map[string]string{"caravan_features": n.Features}
		}
		if n.Partition != defaultPartition {
			spec.Pool = n.Partition
		}
		options.Nodes = append(options.Nodes, spec)
	}
	operator := harness.Start(t, options)
	skipJobIDs(t, operator)
	me, err := user.Current()
	require.NoError(t, err)

	dir := harness.TempDir(t)
	bin := filepath.Join(dir, "bin")
	operator.Gangctl("slurm", "link", bin)
	token := operator.UserWithRules(me.Username, labPolicy).OwnToken()
	env := append(operator.Env(), "NOMAD_TOKEN="+token, "PATH="+bin+":"+systemPath)
	return &Cluster{t: t, Bin: bin, dir: dir, env: env}, operator
}

// skipJobIDs takes the IDs below FirstJobID, as two large arrays would.
func skipJobIDs(t testing.TB, c *harness.Cluster) {
	for range 2 {
		address := fmt.Sprintf("%s/v1/slurm/ticket?count=%d", c.Controller().Address, FirstJobID/2)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, nil)
		require.NoError(t, err)
		request.Header.Set("X-Nomad-Token", c.OwnToken())
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode, address)
	}
}
