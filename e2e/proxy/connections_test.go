package proxy_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const (
	// crowdWord is what every caller of a crowd waits to be told.
	crowdWord = "all-clear"
	// crowdRefusal starts the proxy's answer to a stream for which it has no connection.
	crowdRefusal = "Caravan's proxy has as many blocking queries and streams open as it may"
	// sharedAddressStreams is how many streams a proxy with sharedAddressOptions holds.
	sharedAddressStreams = 32
)

// sharedAddressOptions make a proxy connect from the controller's address, as it does for a Nomad on another machine.
var sharedAddressOptions = harness.Options{Controller: harness.ControllerSpec{Config: `proxy { source_addresses = ["127.0.0.1"] }`}}

// crowdJob prints crowdWord once a file exists, and then stays.
const crowdJob = `
job %q {
  type = "batch"
  %s
  group "main" {
    task "main" {
      driver = "caravan"
      config {
        command = "/bin/sh"
        args    = ["-c", "until [ -e %s ]; do sleep 0.1; done; echo ` + crowdWord + `; exec sleep 600"]
      }
    }
  }
}`

const crowdHold = `constraint {
  attribute = "${meta.gang_admitted}"
  operator  = "is_set"
}`

// crowd is many callers of the proxy, who wait in blocking queries, event streams, log streams and execs.
type crowd struct {
	t      *testing.T
	c      *harness.Cluster
	client *http.Client
	alloc  *api.Allocation
	// index is that of the node pools, which the blocking queries and event streams watch.
	index uint64
	// file makes the task print crowdWord, and closing told sends it to the execs.
	file string
	told chan struct{}
	// outcomes gets nil for each caller who has heard crowdWord, and an error for any other.
	outcomes chan error
}

// startCrowdCluster starts a cluster with Nomad's default limits on connections, and a task to follow.
func startCrowdCluster(t *testing.T, options harness.Options) *crowd {
	options.Proxy, options.LimitConnections, options.Nodes = true, true, harness.Nodes(1, 0)
	c := harness.Start(t, options)
	self, err := c.API.Agent().Self()
	require.NoError(t, err)
	require.EqualValues(t, 100, self.Config["Limits"].(map[string]any)["HTTPMaxConnsPerClient"])

	k := &crowd{t: t, c: c, file: filepath.Join(harness.TempDir(t), "go"), told: make(chan struct{}), outcomes: make(chan error, 1000)}
	k.client, err = c.HTTPClient()
	require.NoError(t, err)
	c.Direct().Submit(fmt.Sprintf(crowdJob, "talker", "", k.file))
	k.alloc = c.Alloc(c.WaitAllocs("talker", 1, api.AllocClientStatusRunning)[0].ID)
	require.Zero(t, c.Direct().TryExec(k.alloc.ID, "main", "/bin/true").Code)
	// Nomad's library goes straight to an allocation's node if it can find that, and so round the proxy.
	k.alloc.NodeID = "00000000-0000-0000-0000-000000000000"
	_, meta, err := c.API.NodePools().List(nil)
	require.NoError(t, err)
	k.index = meta.LastIndex
	return k
}

// gather starts so many callers of each of the four kinds.
func (k *crowd) gather(each int) {
	proxy := k.c.ProxyAPI()
	for range each {
		for _, path := range []string{
			k.blockingQuery(),
			"/v1/event/stream?topic=NodePool",
			"/v1/client/fs/logs/" + k.alloc.ID + "?task=main&type=stdout&follow=true&plain=true",
		} {
			go func() { k.outcomes <- k.listen(k.t.Context(), path) }()
		}
		go func() { k.outcomes <- k.exec(proxy) }()
	}
}

func (k *crowd) blockingQuery() string { return fmt.Sprintf("/v1/node/pools?index=%d", k.index) }

// listen reads an answer of the proxy until it has crowdWord.
func (k *crowd) listen(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, k.c.Controller().ProxyAddress+path, nil)
	if err != nil {
		return err
	}
	response, err := k.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	var last string
	for lines.Scan() {
		if last = lines.Text(); strings.Contains(last, crowdWord) {
			return nil
		}
	}
	return fmt.Errorf("%s ended with status %d (%s)", path, response.StatusCode, last)
}

// exec runs a command that repeats the first line of its input.
func (k *crowd) exec(proxy *api.Client) error {
	ctx, cancel := context.WithTimeout(k.t.Context(), harness.Patience)
	defer cancel()
	stdin, keyboard := io.Pipe()
	defer stdin.Close()
	go func() {
		select {
		case <-k.told:
			fmt.Fprintln(keyboard, crowdWord)
		case <-ctx.Done():
		}
	}()
	var stdout strings.Builder
	_, err := proxy.Allocations().Exec(ctx, k.alloc, "main", false, []string{"head", "-n", "1"}, stdin, &stdout, io.Discard, nil, nil)
	if err == nil && stdout.String() != crowdWord+"\n" {
		err = fmt.Errorf("an exec printed %q", stdout.String())
	}
	return err
}

// tell sends crowdWord to every caller, and checks that so many hear it.
func (k *crowd) tell(callers int) {
	_, err := k.c.API.NodePools().Register(&api.NodePool{Name: crowdWord}, nil)
	require.NoError(k.t, err)
	require.NoError(k.t, os.WriteFile(k.file, nil, 0o644))
	close(k.told)
	for range callers {
		require.NoError(k.t, <-k.outcomes)
	}
	k.waitCounts(0, -1)
}

// waitCounts waits until the proxy has so many streams open and, unless that is negative, has refused so many.
func (k *crowd) waitCounts(open, refused int) {
	k.c.Poll(fmt.Sprintf("%d open and %d refused streams", open, refused), func() error {
		var health struct {
			Proxy struct {
				Streams int
				Refused int `json:"refused_streams"`
			}
		}
		require.NoError(k.t, json.Unmarshal([]byte(k.askController("/v1/health")), &health))
		if got := health.Proxy; got.Streams != open || refused >= 0 && got.Refused != refused {
			return fmt.Errorf("the proxy has %+v", got)
		}
		return nil
	})
}

func (k *crowd) askController(path string) string {
	return safetyCall(k.t, k.client, http.MethodGet, k.c.Controller().Address+path, nil).body
}

func (k *crowd) lockID() string {
	variable, _, err := k.c.API.Variables().Read("caravan/leader", nil)
	require.NoError(k.t, err)
	require.NotEmpty(k.t, variable.LockID())
	return variable.LockID()
}

// checkControllerWorks checks that the leader admits a gang and keeps its lock, and that the proxy answers short requests.
func (k *crowd) checkControllerWorks(lockID string) {
	const threeRenewals = 10 * time.Second
	began := time.Now()
	k.c.Submit(fmt.Sprintf(crowdJob, "gang", crowdHold, k.file))
	k.c.WaitState("gang", "running")
	assert.Contains(k.t, k.c.Nomad("node", "status"), "node-1")
	k.c.Consistently("the leader has the same lock", threeRenewals-time.Since(began), func() bool { return k.lockID() == lockID })
	assert.NotContains(k.t, safetyLog(k.t, k.c.Controller().Process), "could not")
	assert.NotContains(k.t, safetyLog(k.t, k.c.Servers[0].Process), "Too many concurrent connections")
}

func TestThreeHundredStreamsPassAndTheLeaderKeepsItsLock(t *testing.T) {
	t.Parallel()
	k := startCrowdCluster(t, harness.Options{})
	lockID := k.lockID()
	k.gather(75)
	k.waitCounts(300, 0)
	k.checkControllerWorks(lockID)
	assert.Contains(t, k.askController("/v1/metrics"), "\ncaravan_proxy_streams 300\n")
	k.tell(300)
}

func TestAProxyAtTheControllersAddressRefusesTheExcess(t *testing.T) {
	t.Parallel()
	const excess = 300 - sharedAddressStreams
	k := startCrowdCluster(t, sharedAddressOptions)
	lockID := k.lockID()
	k.gather(75)
	for range excess {
		err := <-k.outcomes
		require.ErrorContains(t, err, "429")
		require.ErrorContains(t, err, crowdRefusal)
	}
	k.waitCounts(sharedAddressStreams, excess)
	k.checkControllerWorks(lockID)
	assert.Contains(t, k.askController("/v1/metrics"), fmt.Sprintf("\ncaravan_proxy_refused_streams_total %d\n", excess))
	assert.Contains(t, k.c.TryGangctl("doctor").Stdout, fmt.Sprintf("The proxy has refused %d ", excess))
	k.tell(sharedAddressStreams)
}

// Nomad goes on counting the connection of a blocking query whose caller has left.
func TestAbandonedQueriesStayWithinNomadsLimit(t *testing.T) {
	t.Parallel()
	const rounds = 5
	k := startCrowdCluster(t, sharedAddressOptions)
	for round := range rounds {
		ctx, leave := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		for range sharedAddressStreams {
			callers.Go(func() { assert.Error(t, k.listen(ctx, k.blockingQuery())) })
		}
		k.waitCounts(sharedAddressStreams, round*sharedAddressStreams)
		leave()
		callers.Wait()
	}
	assert.Contains(t, k.c.Direct().Nomad("node", "status"), "node-1")
	assert.NotContains(t, safetyLog(t, k.c.Servers[0].Process), "Too many concurrent connections")
	k.tell(0)
	assert.NoError(t, k.listen(t.Context(), k.blockingQuery()), "their places are free once Nomad has answered them")
}

// Unlike a blocking query, a stream frees its place at once. So Nomad must notice its end too.
func TestAbandonedStreamsStayWithinNomadsLimit(t *testing.T) {
	t.Parallel()
	k := startCrowdCluster(t, sharedAddressOptions)
	for _, path := range []string{"/v1/event/stream?topic=NodePool", "/v1/client/fs/logs/" + k.alloc.ID + "?task=main&type=stdout&follow=true"} {
		for range 4 {
			ctx, leave := context.WithCancel(t.Context())
			var callers sync.WaitGroup
			for range sharedAddressStreams {
				callers.Go(func() { assert.Error(t, k.listen(ctx, path)) })
			}
			k.waitCounts(sharedAddressStreams, 0)
			leave()
			callers.Wait()
			k.waitCounts(0, 0)
		}
	}
	assert.NotContains(t, safetyLog(t, k.c.Servers[0].Process), "Too many concurrent connections")
}

// A Nomad client opens an RPC connection to a server for each stream, and by default a server takes only 80 of those.
func TestStreamsThroughANomadClientNeedAHigherRPCLimit(t *testing.T) {
	t.Parallel()
	const callers, defaultStreamingRPCs = 300, 80
	start := func(t *testing.T, serverConfig string) *crowd {
		k := startCrowdCluster(t, harness.Options{ServerConfig: serverConfig, NoController: true})
		k.c.AddController(harness.ControllerSpec{Env: []string{"NOMAD_ADDR=" + k.c.Node(1).Address}})
		k.c.Eventually("the controller to lead", func() bool { return strings.Contains(k.askController("/v1/health"), `"ok":true,"leader":true`) })
		for range callers {
			go func() { k.outcomes <- k.listen(t.Context(), "/v1/event/stream?topic=NodePool") }()
		}
		return k
	}
	t.Run("the default", func(t *testing.T) {
		k := start(t, "")
		for range callers - defaultStreamingRPCs {
			require.Error(t, <-k.outcomes)
		}
		assert.Contains(t, safetyLog(t, k.c.Servers[0].Process), "exceeding maximum streaming RPC connections")
		k.c.Submit(fmt.Sprintf(crowdJob, "gang", crowdHold, k.file))
		k.c.WaitState("gang", "running")
		assert.Contains(t, k.c.TryGangctl("doctor").Stdout, "rpc_max_conns_per_client")
	})
	t.Run("a higher one", func(t *testing.T) {
		k := start(t, "limits { rpc_max_conns_per_client = 400 }")
		k.waitCounts(callers, 0)
		k.tell(callers)
	})
}
