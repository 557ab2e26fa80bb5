// Package agent is the controller's process. It stands for election, runs the controller while it
// leads, and serves the HTTP API.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/gpustats"
	"caravan/gangctl/internal/server/leader"
	"caravan/gangctl/internal/server/metrics"
	"caravan/gangctl/internal/server/proxy"
	"caravan/gangctl/internal/server/webhooks"
	"caravan/internal/sched"
	"caravan/internal/version"
)

// shortTimeout limits what should take only a moment: a health check, a scrape, or the hand-over of
// the lock.
const shortTimeout = 5 * time.Second

// Options say how to run an agent.
type Options struct {
	// ConfigFile is read at the start and on SIGHUP. If it is empty, the defaults apply.
	ConfigFile string
	Listen     ListenOptions
	// ProxyBind, if set, replaces the bind of the config's proxy block.
	ProxyBind string
	Nomad     Connection
	// Rerun does the work of "gangctl rerun" for the dashboard.
	Rerun Rerun
	// Log receives the log.
	Log io.Writer
}

// Connection says how to reach Nomad and the other controllers.
type Connection interface {
	// Config returns the settings for Nomad's API. The caller may change them.
	Config() *api.Config
	// HTTPClient returns a client for the API of another controller.
	HTTPClient() (*http.Client, error)
}

// Run runs an agent until the context ends.
func Run(ctx context.Context, o Options) error {
	a := &agent{configFile: o.ConfigFile, listen: o.Listen, proxyBind: o.ProxyBind, rerun: o.Rerun}
	cfg, err := a.readConfig()
	if err != nil {
		return err
	}
	a.config.Store(cfg)
	a.listen.Bind = cmp.Or(a.listen.Bind, cfg.Bind)
	a.log = hclog.New(&hclog.LoggerOptions{
		Name: "gangctl", Output: o.Log, Level: hclog.LevelFromString(cfg.LogLevel), JSONFormat: cfg.LogJSON,
	})
	return a.run(ctx, o.Nomad)
}

type agent struct {
	configFile string
	listen     ListenOptions
	proxyBind  string
	rerun      Rerun
	// proxy is nil unless it is on.
	proxy      *proxy.Proxy
	log        hclog.Logger
	client     *nomad.Client
	stats      *gpustats.Cache
	observers  observers
	shared     *query.Shared
	history    historyState
	jobWebhook webhooks.Jobs
	// namespace is the state namespace, which holds the lock and the records. It changes only with a
	// restart.
	namespace string

	// mutex keeps a reload and the start of a term from overlapping. It guards term, and writes to config.
	mutex  sync.Mutex
	config atomic.Pointer[config.Config]
	// leading is the running controller, or nil while this agent doesn't lead.
	leading atomic.Pointer[loop.Controller]
	// term ends when the controller in leading stops leading.
	term context.Context
	// hasLed is set in the first term, and cameToLead then gets its one value.
	hasLed     atomic.Bool
	cameToLead chan struct{}
	// storingUse is set while samples are being written to the history.
	storingUse atomic.Bool
}

// observers are told what the controller does.
type observers struct {
	*metrics.Metrics
	*webhooks.Notifier
}

// Cycled implements loop.Hooks.
func (h observers) Cycled(published *state.State, took time.Duration) {
	h.Metrics.Cycled(took)
	h.Lacking(func() map[jobspec.Key][]sched.Lack { return query.Lacks(published) })
}

func (a *agent) run(ctx context.Context, connection Connection) error {
	client, err := newClient(connection.Config())
	// The lock has a connection of its own, which stays open. So Nomad's limit on connections never refuses a renewal.
	lockClient, errLock := newClient(connection.Config())
	if err := cmp.Or(err, errLock); err != nil {
		return err
	}
	a.client, a.stats, a.namespace = nomad.New(client), gpustats.New(client), a.config.Load().StateNamespace
	a.observers = observers{metrics.New(a.gauges), webhooks.New(a.log)}
	a.observers.Configure(a.config.Load().Webhook)
	a.jobWebhook.Configure(a.config.Load().JobWebhook)
	a.observers.WatchJournal(a.journalHealth)
	a.shared = query.NewShared()

	listener, address, err := a.listen.open()
	if err != nil {
		return err
	}
	closeHistory := a.openHistory(ctx, address)
	defer closeHistory()

	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	go a.reloadOnSignal(ctx, hangups)

	server, err := a.newHTTPServer(connection, listener, address)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer server.Close()
	proxyServer, err := a.serveProxy(connection.Config(), server.Handler)
	if err != nil {
		return errors.Join(fmt.Errorf("start the proxy: %w", err), listener.Close())
	}
	if proxyServer != nil {
		defer proxyServer.Close()
	}
	go func() { _ = server.Serve(listener) }() // It returns only once it is closed.
	a.log.Info("controller started", "version", version.Number, "nomad", client.Address(), "dashboard", address+"/ui/")

	candidate := leader.Candidate{API: lockClient, Namespace: a.namespace, Address: address, Log: a.log}
	for ctx.Err() == nil {
		if term, _ := candidate.Campaign(ctx); term != nil {
			if err := a.lead(ctx, term); err != nil {
				return err
			}
		}
	}
	return nil
}

// newClient returns a client of Nomad that a proxy would refuse, since it would undo the controller's admissions.
func newClient(settings *api.Config) (*api.Client, error) {
	settings.Headers = http.Header{report.CallerHeader: {report.CallerAgent}}
	client, err := api.NewClient(settings)
	if err != nil {
		return nil, fmt.Errorf("set up the connection to Nomad: %w", err)
	}
	return client, nil
}

// lead runs a controller for one term.
func (a *agent) lead(ctx context.Context, term *leader.Term) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	a.mutex.Lock()
	client := a.client.Fenced(term.Check)
	c, err := loop.New(a.config.Load(), client, a.log, a.observers)
	if err == nil {
		c.KeepJournal(a.newJournal(client))
	}
	a.term = ctx
	a.leading.Store(c)
	a.mutex.Unlock()
	if err != nil {
		return err
	}
	a.log.Info("this controller leads")
	go func() { term.KeepRenewing(ctx); end() }()
	go a.observers.Run(ctx)
	go a.sampleGPUUse(ctx, c)
	go a.warnOfQueueingPools(ctx)
	go a.vouchForUnixUsers(ctx, c)
	go a.tendHistory(ctx)
	c.Run(ctx)
	a.leading.Store(nil)

	a.log.Info("this controller no longer leads")
	handOver, cancel := context.WithTimeout(context.WithoutCancel(ctx), shortTimeout)
	defer cancel()
	if term.Check() == nil {
		if err := errors.Join(c.Close(handOver), term.Resign(handOver)); err != nil {
			a.log.Warn("could not hand over in good order", "error", err)
		}
	}
	return nil
}
