package doctor

import (
	"context"
	"fmt"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/report"
)

const (
	// defaultConnectionLimit is Nomad's default for limits.http_max_conns_per_client.
	defaultConnectionLimit = 100
	// controllerConnections is how many connections the controller needs at its busiest.
	controllerConnections = 60
	// enoughStreams is how many blocking queries and streams a proxy should hold. A page of Nomad's web UI opens several.
	enoughStreams = 300
	// defaultStreamingRPCs is how many streams a server takes from one Nomad client by default.
	defaultStreamingRPCs = 80
)

const waysToMoreConnections = "run the controller on Linux beside a Nomad server that it reaches at 127.0.0.1, which needs no other set-up; " +
	"or list other addresses of its machine in source_addresses; or give the proxy another agent with nomad_address; " +
	"or raise both Nomad's limits.http_max_conns_per_client and the proxy's max_connections."

// connectionLimit is how many HTTP connections Nomad takes from one address.
type connectionLimit struct {
	// most is 0 if there is no limit.
	most int
	// assumed says that the agent didn't tell, and most is the default.
	assumed bool
}

func (l connectionLimit) String() string {
	if l.assumed {
		return fmt.Sprintf("Nomad's default limit of %d", l.most)
	}
	return fmt.Sprintf("Nomad's limit of %d", l.most)
}

// caveat ends a fix that rests on the limit.
func (l connectionLimit) caveat() string {
	if l.assumed {
		return " If Nomad's limit has been raised, run this with a token that has agent read, which is needed to see it."
	}
	return ""
}

// readAgent returns the limit of the Nomad agent that answers, and whether that is known to be no server.
func (e *checker) readAgent(ctx context.Context) (limit connectionLimit, onlyClient bool) {
	var self struct {
		Config struct {
			Limits struct{ HTTPMaxConnsPerClient *int }
			Server *struct{ Enabled bool }
		}
	}
	if get(ctx, e.nomad, "", "/v1/agent/self", &self) != nil || self.Config.Limits.HTTPMaxConnsPerClient == nil {
		return connectionLimit{most: defaultConnectionLimit, assumed: true}, false
	}
	return connectionLimit{most: *self.Config.Limits.HTTPMaxConnsPerClient}, self.Config.Server != nil && !self.Config.Server.Enabled
}

// checkProxy compares the connections that the leader's proxy may open with Nomad's limit. proxy is nil if there is none.
func (e *checker) checkProxy(ctx context.Context, proxy *report.ProxyHealth) {
	const check = "proxy"
	if proxy == nil {
		return
	}
	limit, onlyClient := e.readAgent(ctx)
	switch spare := limit.most - controllerConnections; {
	case limit.most == 0:
	case proxy.SharesAddress && proxy.MaxConnections > spare:
		fix := "Give the proxy room of its own: " + waysToMoreConnections
		if spare >= config.MinProxyConnections {
			fix = fmt.Sprintf("Lower max_connections to %d in the proxy block. Or %s", spare, waysToMoreConnections)
		}
		e.add(levelError, check, fmt.Sprintf("The proxy may open %d connections from the controller's address, which leaves the controller less than %d of %s. "+
			"Its callers could keep gangs from starting.", proxy.MaxConnections, controllerConnections, limit), fix+limit.caveat())
	case proxy.MaxConnections > limit.most:
		e.add(levelWarning, check, fmt.Sprintf("The proxy may open %d connections from one address, which is above %s. Nomad would refuse some of its callers.", proxy.MaxConnections, limit),
			"Lower max_connections in the proxy block, or raise Nomad's limits.http_max_conns_per_client."+limit.caveat())
	}
	moreStreams := "To hold more, " + waysToMoreConnections
	if limit.most == 0 {
		moreStreams = "Nomad has no limit, so raise max_connections in the proxy block."
	}
	switch {
	case proxy.RefusedStreams > 0:
		e.add(levelWarning, check, fmt.Sprintf("The proxy has refused %d blocking queries or streams since its start, since it holds only %d at once.",
			proxy.RefusedStreams, proxy.MaxStreams), moreStreams)
	case proxy.MaxStreams < enoughStreams:
		e.add(levelWarning, check, fmt.Sprintf("The proxy holds only %d blocking queries and streams at once, and refuses further ones.", proxy.MaxStreams), moreStreams)
	}
	// A client doesn't know its servers' limit, so this can't be more than a note.
	if onlyClient && proxy.MaxStreams > defaultStreamingRPCs {
		e.add(levelNote, check, fmt.Sprintf("The Nomad agent here is a client. By default a server takes only %d event streams, log streams and execs from a client, "+
			"and the controller's own event stream is one of them.", defaultStreamingRPCs),
			fmt.Sprintf("If the proxy forwards to a client, set the servers' limits.rpc_max_conns_per_client to %d or more, or forward to a server.", proxy.MaxStreams+defaultConnectionLimit))
	}
	e.passUnlessFound(check, "The proxy at %s has %d of at most %d blocking queries and streams open, and leaves the controller its connections.",
		proxy.Address, proxy.Streams, proxy.MaxStreams)
}
