package agent

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/dashboard"
	"caravan/gangctl/internal/server/httpapi"
	"caravan/gangctl/internal/server/metrics"
	"caravan/internal/version"
)

func (a *agent) newHTTPServer(connection Connection, listener net.Listener, address string) (*http.Server, error) {
	settings := connection.Config()
	settings.SecretID = ""
	anonymous, err := newClient(settings)
	if err != nil {
		return nil, err
	}
	peers, err := connection.HTTPClient()
	if err != nil {
		return nil, err
	}
	routes := &httpapi.Server{
		Anonymous: anonymous, Leading: a.leading.Load, Shared: a.shared, Health: a.health, Transport: peers.Transport,
		LeaderAddress: func(ctx context.Context) (string, error) { return report.LeaderAddress(ctx, a.client, a.namespace) },
		Loopback:      listener.Addr().(*net.TCPAddr).IP.IsLoopback() && a.listen.Advertise == "",
		Controllers:   (&controllerList{agent: a, own: address}).addresses,
		Metrics:       a.observers.Handler(), GPUUse: a.stats, Dashboard: dashboard.New(settings.Address),
		DashboardConfig: func() config.Dashboard { return a.config.Load().Dashboard },
		Rerun:           a.rerunner(connection, peers, address),
	}
	a.addHistory(routes)
	return &http.Server{
		Handler: routes.Handler(), ReadHeaderTimeout: shortTimeout, ReadTimeout: time.Minute,
		ErrorLog: a.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}, nil
}

func (a *agent) health(ctx context.Context) report.Health {
	ctx, cancel := context.WithTimeout(ctx, shortTimeout)
	defer cancel()
	health := report.Health{OK: true, Version: version.Number, Time: time.Now(), History: a.historyHealth(), Journal: a.journalHealth(), UnixUsers: a.unixUsersHealth()}
	if a.proxy != nil {
		health.Proxy = a.proxy.Health()
	}
	_, err := report.LeaderAddress(ctx, a.client, a.namespace)
	if c := a.leading.Load(); c != nil {
		_, errState := c.State(ctx)
		health.Leader, err = true, errors.Join(err, errState)
	}
	if err != nil {
		health.OK, health.Problem = false, err.Error()
	}
	return health
}

// gauges returns nil unless this controller leads. A leader that can't answer shows as none, which is what
// an alert should see.
func (a *agent) gauges() *metrics.Gauges {
	c := a.leading.Load()
	if c == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), shortTimeout)
	defer cancel()
	oldest, err := c.State(ctx)
	if err != nil {
		return nil
	}
	all := func(string) bool { return true }
	gauges, _ := query.Ask(ctx, a.shared, "metrics", oldest, c.State, func(s *state.State) *metrics.Gauges {
		return metrics.NewGauges(metrics.State{Jobs: query.Jobs(s, all), GPUs: query.GPUs(s, all), Queues: query.Queues(s)})
	})
	return gauges
}
