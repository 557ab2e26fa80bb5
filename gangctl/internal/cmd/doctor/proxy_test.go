package doctor_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"caravan/gangctl/internal/report"
)

func withProxy(proxy report.ProxyHealth) change { return func(c *cluster) { c.health.Proxy = &proxy } }

func withConnectionLimit(limit int) change {
	return withAnswer("/v1/agent/self", map[string]any{"config": map[string]any{"Limits": map[string]int{"HTTPMaxConnsPerClient": limit}}})
}

func TestProxy(t *testing.T) {
	shared := func(connections int) change {
		return withProxy(report.ProxyHealth{SharesAddress: true, MaxConnections: connections, MaxStreams: connections - 8})
	}
	apart := func(connections int) change {
		return withProxy(report.ProxyHealth{Address: "http://proxy", MaxConnections: connections, Streams: 5, MaxStreams: 16*connections - 8})
	}
	const few = "warning: The proxy holds only .*127.0.0.1.*source_addresses.*nomad_address.*raise both"
	testCheck(t, "proxy",
		given("none").says(),
		given("addresses of its own", apart(90), withConnectionLimit(100)).says("ok: The proxy at http://proxy has 5 of at most 1432"),
		given("more than Nomad takes", apart(101), withConnectionLimit(100)).says("warning: .*101 connections .*above Nomad's limit of 100.*Lower max_connections"),
		given("the controller's address", shared(40), withConnectionLimit(100)).says(few),
		given("too much of the controller's address", shared(41), withConnectionLimit(100)).
			says("error: .*41 connections .*less than 60 of Nomad's limit of 100.*max_connections to 40", few),
		given("a limit with no room for both", shared(10), withConnectionLimit(64)).says("error: .*limit of 64.*room of its own", few),
		given("both limits raised", shared(400), withConnectionLimit(460)).says("ok"),
		given("no limit", shared(400), withConnectionLimit(0)).says("ok"),
		given("no limit, and the default budget", shared(40), withConnectionLimit(0)).says("warning: The proxy holds only 32 .*Nomad has no limit"),
		given("no right to read the limit", shared(400), withConnectionLimit(460), refusing(http.StatusForbidden, "/v1/agent/self")).
			says("error: .*default limit of 100.*agent read"),
		given("a Nomad client", apart(90), withAnswer("/v1/agent/self", json.RawMessage(
			`{"config": {"Limits": {"HTTPMaxConnsPerClient": 100}, "Server": {"Enabled": false}}}`))).
			says("note: .*is a client.*only 80 .*rpc_max_conns_per_client to 1532", "ok"),
		given("refused streams", withProxy(report.ProxyHealth{MaxConnections: 90, MaxStreams: 1432, RefusedStreams: 7})).
			says("warning: The proxy has refused 7 .*source_addresses"),
	)
}
