// Package driver answers Nomad's calls to the caravan task driver.
package driver

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"caravan/driver/internal/cgroup"
	"caravan/driver/internal/config"
	"caravan/driver/internal/gpulib"
	"caravan/driver/internal/hardlimit"
	"caravan/driver/internal/launch"
	"caravan/driver/internal/mps"
	"caravan/internal/gpu"
	"caravan/internal/gpu/nvml"
	"caravan/internal/names"
	"caravan/internal/version"
	"caravan/plugin"
	"caravan/plugin/basepb"
	"caravan/plugin/driverpb"
	"caravan/plugin/schema"
)

// Driver is the plugin. Nomad configures it before any other call.
type Driver struct {
	driverpb.UnimplementedDriverServer
	log    hclog.Logger
	config config.Plugin
	// coreMHz turns CPU time into Nomad's unit. It is 0 if Nomad doesn't say.
	coreMHz float64
	gpus    *gpulib.Connection
	limiter *hardlimit.Limiter
	mps     *mps.Daemon
	loadUVM sync.Once

	events     chan *driverpb.TaskEvent
	sandboxErr func() error
	agentPaths func() []string
	allocDirs  func() []string
	processes  tableCache
	// taskAPIMissing is set once a gate has found no Task API, though allocDirs promised one.
	taskAPIMissing atomic.Bool
	// prunedAt is in Unix seconds.
	prunedAt atomic.Int64
	// filesMu keeps two tasks of an allocation from writing the gate's files at once.
	filesMu sync.Mutex

	mu    sync.Mutex
	tasks map[string]*task
}

// New returns a driver with the default config.
func New(log hclog.Logger) *Driver {
	d := &Driver{
		log: log, tasks: map[string]*task{}, events: make(chan *driverpb.TaskEvent, eventBacklog),
		sandboxErr: untilSuccess(launch.CheckSandbox), agentPaths: sync.OnceValue(launch.AgentPaths), allocDirs: sync.OnceValue(launch.AllocDirs),
	}
	d.use(config.Default())
	return d
}

// Base is the plugin's name and config.
func (d *Driver) Base() plugin.Base {
	return plugin.Base{Name: names.Driver, Version: version.Number, Schema: schema.Of[config.Plugin](), Configure: d.configure}
}

func (d *Driver) configure(block []byte, client *basepb.ClientConfig) error {
	decoded, err := config.Decode(block)
	if err != nil {
		return err
	}
	d.use(decoded)
	d.coreMHz = coreMHz(client.GetTopology())
	return nil
}

func (d *Driver) use(c config.Plugin) {
	d.config, d.mps = c, &mps.Daemon{Config: c.MPS}
	d.gpus = gpulib.New(func() (gpu.Library, error) { return nvml.Open(c.NVMLLibrary) }, fingerprintInterval)
	d.limiter = &hardlimit.Limiter{GPUs: d.gpus, Root: cgroup.Root}
}

// TaskConfigSchema describes a task's config block.
func (d *Driver) TaskConfigSchema(context.Context, *driverpb.TaskConfigSchemaRequest) (*driverpb.TaskConfigSchemaResponse, error) {
	return &driverpb.TaskConfigSchemaResponse{Spec: schema.Of[config.Task]()}, nil
}

// Capabilities says what Nomad may ask of the driver.
func (d *Driver) Capabilities(context.Context, *driverpb.CapabilitiesRequest) (*driverpb.CapabilitiesResponse, error) {
	capabilities := &driverpb.DriverCapabilities{
		SendSignals: true, Exec: true,
		NetworkIsolationModes: []driverpb.NetworkIsolationSpec_Mode{
			driverpb.NetworkIsolationSpec_HOST, driverpb.NetworkIsolationSpec_GROUP, driverpb.NetworkIsolationSpec_NONE,
		},
	}
	if d.config.Isolated() {
		// Only for this kind does Nomad keep the agent's variables out of a job's reach.
		capabilities.FsIsolation = driverpb.DriverCapabilities_IMAGE
	}
	return &driverpb.CapabilitiesResponse{Capabilities: capabilities}, nil
}

func (d *Driver) find(id string) (*task, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.tasks[id]; t != nil {
		return t, nil
	}
	return nil, status.Errorf(codes.NotFound, "task %s was not found", id)
}

func (d *Driver) remember(t *task) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tasks[t.id()] = t
}

func (d *Driver) forget(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.tasks, id)
}
