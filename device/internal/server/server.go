// Package server answers Nomad's calls to the device plugin.
package server

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/device/internal/config"
	"caravan/device/internal/host"
	"caravan/device/internal/meter"
	"caravan/device/internal/monitor"
	"caravan/device/internal/store"
	"caravan/internal/gpu"
	"caravan/internal/gpu/nvml"
	"caravan/internal/gpu/simulated"
	"caravan/internal/names"
	"caravan/internal/version"
	"caravan/plugin"
	"caravan/plugin/basepb"
	"caravan/plugin/devicepb"
)

// Server is the plugin. It touches no GPU before the first call that needs one, and from then on
// watches them until the process ends.
type Server struct {
	devicepb.UnimplementedDevicePluginServer
	log    hclog.Logger
	config config.Config

	meter meter.Meter

	start sync.Once
	// ready is closed once the GPUs have been looked for, with or without success.
	ready chan struct{}

	mu      sync.Mutex
	store   store.Dir
	monitor *monitor.Monitor // nil while NVML can't be loaded
	polled  chan struct{}    // closed and replaced after each poll
}

// New returns a plugin with the default config.
func New(log hclog.Logger) *Server {
	defaults, _ := config.Parse(nil) // The defaults are valid.
	return &Server{log: log, config: defaults, ready: make(chan struct{}), polled: make(chan struct{})}
}

// Base returns the plugin's name and schema.
func (s *Server) Base() plugin.Base {
	return plugin.Base{
		Name: names.DevicePlugin, Version: version.Number, Schema: config.Schema(),
		Configure: func(data []byte, _ *basepb.ClientConfig) (err error) {
			s.config, err = config.Parse(data)
			return err
		},
	}
}

// offers returns the GPUs, and a channel that is closed when they may have changed.
func (s *Server) offers(ctx context.Context) ([]monitor.Offer, <-chan struct{}, error) {
	s.start.Do(func() { go s.watch() })
	select {
	case <-s.ready:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.monitor == nil {
		return nil, s.polled, nil
	}
	return s.monitor.Offers(), s.polled, nil
}

func (s *Server) watch() {
	ready := sync.OnceFunc(func() { close(s.ready) })
	library := s.open(ready)
	dir := store.Dir(s.config.StateDir)
	if dir == "" {
		dir = store.Default(host.Live.AgentStateDir(os.Getppid()))
	}
	m := monitor.New(s.config, library, host.Live, dir, s.log)
	go s.measureUse(library, m)
	m.Run(context.Background(), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.monitor, s.store = m, dir
		close(s.polled)
		s.polled = make(chan struct{})
		ready()
	})
}

// open waits until there is a library, since NVIDIA's driver may load after Nomad has started.
// It calls failed after each try that fails.
func (s *Server) open(failed func()) gpu.Library {
	if s.config.Machine != nil {
		machine := *s.config.Machine
		hostname, _ := os.Hostname() // The agent's identity does for one machine.
		machine.Seed = cmp.Or(machine.Seed, hostname+"\x00"+host.Live.AgentIdentity(os.Getppid()))
		s.log.Warn("offering simulated GPUs, which can run nothing", "count", machine.Count)
		return simulated.New(machine)
	}
	reason := ""
	for retry := time.Tick(5 * s.config.PollInterval); ; <-retry {
		library, err := nvml.Open(s.config.Library)
		if err == nil {
			return library
		}
		if err.Error() != reason {
			reason = err.Error()
			s.log.Warn("offering no GPUs until NVML works", "reason", reason)
		}
		failed()
	}
}
