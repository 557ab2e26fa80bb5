//go:build bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/names"
)

// BenchmarkProxy makes each read through the proxy and of Nomad itself, in turn, each over a connection that stays open.
func BenchmarkProxy(b *testing.B) {
	const jobs, members = 20, 2
	c := harness.Start(b, harness.Options{Proxy: true, Nodes: harness.Nodes(2, 1)})
	plain := job{pool: "default", driver: names.Driver, members: members, mib: 16, command: "/bin/true"}
	held := plain
	held.held = true
	plain.register(b, c, "plain-", jobs-1)
	held.register(b, c, "held-", 1)
	waitComplete(b, c, "plain-", (jobs-1)*members)
	c.EndsAs("held-0", "succeeded")
	allocOf := func(job string) string { return c.WaitAllocs(job, members, api.AllocClientStatusComplete)[0].ID }
	reads := []namedRead{
		{"/v1/jobs", "/v1/jobs"},
		{"/v1/nodes", "/v1/nodes"},
		{"/v1/job/ID", "/v1/job/plain-0"},
		{"/v1/job/ID/allocations", "/v1/job/plain-0/allocations"},
		{"/v1/allocation/ID", "/v1/allocation/" + allocOf("plain-0")},
		{"/v1/job/ID of a gang", "/v1/job/held-0"},
		{"/v1/allocation/ID of a gang", "/v1/allocation/" + allocOf("held-0")},
	}
	// Nomad's command and browsers accept gzip, and curl doesn't.
	for _, gzip := range []bool{true, false} {
		fmt.Println("\ngzip:", gzip)
		compareReads(b, c, reads, gzip)
	}
}

type namedRead struct{ name, path string }

func compareReads(b *testing.B, c *harness.Cluster, reads []namedRead, gzip bool) {
	const direct, proxied, warmUp = "direct ms", "proxy ms", 50
	addresses := map[string]string{direct: c.Servers[0].Address, proxied: c.Controller().ProxyAddress}
	client, err := c.HTTPClient()
	require.NoError(b, err)
	defer client.CloseIdleConnections()
	client.Transport.(*http.Transport).DisableCompression = !gzip

	var t table
	for round := range warmUp + scaled(2000) {
		for _, read := range reads {
			for _, column := range inTurn(round, []string{direct, proxied}) {
				if took := timeRead(b, client, addresses[column]+read.path); round >= warmUp {
					t.add(read.name, column, took.Seconds()*1000)
				}
			}
		}
	}
	for _, read := range reads {
		t.add(read.name, "added ms", t.median(read.name, proxied)-t.median(read.name, direct))
		t.add(read.name, "ratio", t.median(read.name, proxied)/t.median(read.name, direct))
	}
	t.print(b)
}

// timeRead returns the time from sending a request to the last byte of its answer.
func timeRead(b *testing.B, client *http.Client, url string) time.Duration {
	began := time.Now()
	response, err := client.Get(url)
	require.NoError(b, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	took := time.Since(began)
	require.NoError(b, err)
	require.Equal(b, http.StatusOK, response.StatusCode, url)
	return took
}
