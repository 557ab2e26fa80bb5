package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"caravan/driver/internal/cgroup"
	"caravan/driver/internal/config"
	"caravan/internal/names"
	"caravan/internal/version"
	"caravan/plugin"
	"caravan/plugin/driverpb"
	"caravan/plugin/sharedpb"
)

// fingerprintInterval is also how often the MPS daemon is checked.
const fingerprintInterval = 5 * time.Second

// Fingerprint reports the driver's health and attributes, and again when they change.
func (d *Driver) Fingerprint(_ *driverpb.FingerprintRequest, stream driverpb.Driver_FingerprintServer) error {
	// These are read now, as the plugin may outlive this agent.
	d.agentPaths()
	d.allocDirs()
	go d.watchContainers(stream.Context())
	var last *driverpb.FingerprintResponse
	for {
		if next := d.fingerprint(stream.Context()); !proto.Equal(next, last) {
			if err := stream.Send(next); err != nil {
				return err
			}
			last = next
		}
		select {
		case <-stream.Context().Done():
			return nil
		case <-time.After(fingerprintInterval):
		}
	}
}

func (d *Driver) fingerprint(ctx context.Context) *driverpb.FingerprintResponse {
	isolation, err := d.isolation()
	guard, library := d.config.MemoryGuard, "ok"
	if err := d.gpus.Connect(); err != nil {
		guard, library = config.GuardOff, err.Error()
	}
	response := &driverpb.FingerprintResponse{
		Health: driverpb.FingerprintResponse_HEALTHY, HealthDescription: "Healthy",
		Attributes: map[string]*sharedpb.Attribute{
			"driver." + names.Driver:    plugin.Bool(err == nil),
			names.NodeAttrVersion:       plugin.String(version.Number),
			names.NodeAttrIsolation:     plugin.String(isolation),
			names.NodeAttrGuard:         plugin.String(guard),
			names.NodeAttrNVML:          plugin.String(library),
			names.NodeAttrSignals:       plugin.String("true"),
			names.NodeAttrInterrupts:    plugin.String("true"),
			names.NodeAttrTaskAPI:       plugin.String(strconv.FormatBool(d.gatesHaveTaskAPI())),
			names.NodeAttrMPS:           plugin.String(strconv.FormatBool(d.config.MPS.Enabled)),
			names.NodeAttrMPSDown:       plugin.String("false"),
			names.NodeAttrGPUIDs:        plugin.String(d.config.GPUIDs),
			names.NodeAttrHardLimit:     plugin.String(verdict(d.hardLimitAvailable())),
			names.NodeAttrContainers:    plugin.String(strconv.FormatBool(d.limitsContainers())),
			names.NodeAttrUserProofKeys: plugin.String(d.proofKeys()),
			names.NodeAttrSwitchesUser:  plugin.String(strconv.FormatBool(os.Geteuid() == 0)),
		},
	}
	for name, value := range d.hardwareAttributes() {
		response.Attributes[name] = plugin.String(value)
	}
	if err != nil {
		response.Health, response.HealthDescription = driverpb.FingerprintResponse_UNHEALTHY, err.Error()
	} else if d.config.MPS.Enabled {
		if err := d.ensureMPS(ctx); err != nil {
			response.HealthDescription = "Tasks with a fraction of a GPU can't start: " + err.Error()
			response.Attributes[names.NodeAttrMPSDown] = plugin.String("true")
		}
	}
	return response
}

// proofKeys returns the node attribute.
func (d *Driver) proofKeys() string {
	keys, _ := d.config.ProofKeys() // The config was checked when it was read.
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = key.String()
	}
	return cmp.Or(strings.Join(texts, ","), names.NoUserProofKeys)
}

// isolation returns the node attribute, and an error if that is less than the operator asked for.
func (d *Driver) isolation() (string, error) {
	if !d.config.Isolated() {
		return "none", nil
	}
	if err := d.sandboxErr(); err != nil {
		return "none", fmt.Errorf(`tasks can't be isolated: %w; to run them without isolation, set isolation = "none" in the plugin's config`, err)
	}
	switch {
	case cgroup.Version(cgroup.Root) != 0:
		return "full", nil
	case d.config.Isolation == config.IsolationPartial:
		return "partial", nil
	}
	return "partial", errors.New(`tasks can't be limited: there are no writable cgroups, or only v2 on Linux before 5.7; to run them without limits, set isolation = "partial" in the plugin's config`)
}

// untilSuccess returns a function that runs check at each call, until it has once returned nil.
func untilSuccess(check func() error) func() error {
	var mu sync.Mutex
	passed := false
	return func() error {
		mu.Lock()
		defer mu.Unlock()
		if passed {
			return nil
		}
		err := check()
		passed = err == nil
		return err
	}
}

// ensureMPS also tells the daemon's clients if it had to be started again.
func (d *Driver) ensureMPS(ctx context.Context) error {
	started, err := d.mps.Ensure(ctx)
	if !started {
		return err
	}
	d.log.Info("started the MPS daemon", "pipes", d.config.MPS.PipeDir())
	d.mu.Lock()
	tasks := slices.Collect(maps.Values(d.tasks))
	d.mu.Unlock()
	for _, t := range tasks {
		if _, err := t.running(); err == nil && t.UsesMPS() {
			d.emit(t, "The MPS daemon was down and has been started again; CUDA programs that began meanwhile have no MPS limits")
		}
	}
	return nil
}
