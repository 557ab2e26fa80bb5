package agent

import (
	"context"
	"errors"
	"os"
	"reflect"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/config"
)

func (a *agent) readConfig() (*config.Config, error) {
	if a.configFile == "" {
		return config.Default(), nil
	}
	return config.Load(a.configFile)
}

func (a *agent) reloadOnSignal(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case <-hangups:
		case <-ctx.Done():
			return
		}
		if err := a.reload(); err != nil {
			a.log.Error("the config was not reloaded, and the old one stays", "error", err)
		} else {
			a.log.Info("the config was reloaded")
		}
	}
}

func (a *agent) reload() error {
	cfg, err := a.readConfig()
	if err != nil {
		return err
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	old := a.config.Load()
	if cfg.StateNamespace != a.namespace || cfg.Bind != old.Bind || cfg.LogJSON != old.LogJSON {
		return errors.New("bind, state_namespace and log_json change only with a restart")
	}
	if cfg.History.Database != old.History.Database {
		return errors.New("data_dir and the history's settings change only with a restart, apart from retention and prices")
	}
	if !reflect.DeepEqual(cfg.Proxy.Serving, old.Proxy.Serving) {
		return errors.New("the proxy's settings change only with a restart, apart from jobs, namespaces and allow_opt_out")
	}
	if c := a.leading.Load(); c != nil {
		ctx, cancel := context.WithTimeout(a.term, time.Minute)
		defer cancel()
		// A controller whose term is over no longer answers. That is no error, since the next one
		// starts from a.config.
		if err := c.Reconfigure(ctx, cfg); err != nil && a.term.Err() == nil {
			return err
		}
	}
	a.config.Store(cfg)
	a.observers.Configure(cfg.Webhook)
	a.jobWebhook.Configure(cfg.JobWebhook)
	a.log.SetLevel(hclog.LevelFromString(cfg.LogLevel))
	return nil
}
