// Package agent is the controller's process. It stands for election, runs the controller while it
// leads, and serves the HTTP API.
package agent

import (
	"cmp"
	"context"
	"errors"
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
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/server/gpustats"
	"caravan/gangctl/internal/server/leader"
	"caravan/gangctl/internal/server/metrics"
	"caravan/gangctl/internal/server/webhooks"
	"caravan/internal/version"
)

const patience = 5 * time.Second

// Options say how to run an agent.
type Options struct {
	// ConfigFile is read at the start and on SIGHUP. If it is empty, the defaults apply.
	ConfigFile string
	Listen     ListenOptions
	Nomad      Connection
	// Log receives the log.
	Log io.Writer
}

// Connection says how to reach Nomad and the other controllers.
type Connection interface {
	// Config returns the settings for Nomad's API. The caller may change them.
	Config() *api.Config
	// Client returns a client of Nomad with those settings.
	Client() (*api.Client, error)
	// HTTPClient returns a client for the API of another controller.
	HTTPClient() (*http.Client, error)
}

// Run runs an agent until the context ends.
func Run(ctx context.Context, o Options) error {
	a := &agent{configFile: o.ConfigFile, listen: o.Listen}
	cfg, err := a.readConfig()
	if err != nil {
		return err
	}
	a.config, a.listen.Bind = cfg, cmp.Or(a.listen.Bind, cfg.Bind)
	a.log = hclog.New(&hclog.LoggerOptions{
		Name: "gangctl", Output: o.Log, Level: hclog.LevelFromString(cfg.LogLevel), JSONFormat: cfg.LogJSON,
	})
	return a.run(ctx, o.Nomad)
}

type agent struct {
	configFile string
	listen     ListenOptions
	log        hclog.Logger
	client     *nomad.Client
	stats      *gpustats.Cache
	hooks      hooks
	// namespace has the records. It can't change while the agent runs.
	namespace string

	// mutex orders reloads and the starts of terms.
	mutex   sync.Mutex
	config  *config.Config
	leading atomic.Pointer[loop.Controller]
	// term ends with the term of leading.
	term context.Context
}

type hooks struct {
	*metrics.Metrics
	*webhooks.Notifier
}

func (a *agent) run(ctx context.Context, connection Connection) error {
	client, err := connection.Client()
	if err != nil {
		return err
	}
	a.client, a.stats, a.namespace = nomad.New(client), gpustats.New(client), a.config.StateNamespace
	a.hooks = hooks{metrics.New(a.state), webhooks.New(a.log)}
	a.hooks.Configure(a.config.Webhook)

	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	go a.reloadOn(ctx, hangups)

	listener, address, err := a.listen.open()
	if err != nil {
		return err
	}
	server, err := a.server(connection, listener)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // It returns only once it is closed.
	a.log.Info("controller started", "version", version.Number, "nomad", client.Address(), "dashboard", address+"/ui/")

	candidate := leader.Candidate{API: client, Namespace: a.namespace, Address: address, Log: a.log}
	for ctx.Err() == nil {
		if term, _ := candidate.Campaign(ctx); term != nil {
			if err := a.lead(ctx, term); err != nil {
				return err
			}
		}
	}
	return nil
}

// lead runs a controller for one term.
func (a *agent) lead(ctx context.Context, term *leader.Term) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	a.mutex.Lock()
	c, err := loop.New(a.config, a.client.Fenced(term.Check), a.log, a.hooks)
	a.term = ctx
	a.leading.Store(c)
	a.mutex.Unlock()
	if err != nil {
		return err
	}
	a.log.Info("this controller leads")
	go func() { term.Keep(ctx); end() }()
	go a.hooks.Run(ctx)
	go a.sampleUse(ctx, c)
	go a.watchPools(ctx)
	c.Run(ctx)
	a.leading.Store(nil)

	a.log.Info("this controller no longer leads")
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if term.Check() == nil {
		if err := errors.Join(c.Close(parting), term.Resign(parting)); err != nil {
			a.log.Warn("could not hand over in good order", "error", err)
		}
	}
	return nil
}
