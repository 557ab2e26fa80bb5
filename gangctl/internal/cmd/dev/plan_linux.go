package dev

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"

	"caravan/gangctl/internal/config"
	"caravan/internal/gpu"
	"caravan/internal/localcluster"
	"caravan/internal/names"
)

// plan is the cluster that the flags ask for.
type plan struct {
	cluster   localcluster.Config
	isolation isolation
	// realGPUs is nil for simulated GPUs.
	realGPUs []gpu.Probed
}

// plan checks the flags against each other and against the machine, and starts nothing.
func (o options) plan(ctx context.Context) (plan, error) {
	stateNamespace, configErr := o.checkConfig()
	isolation, isolationErr := o.checkIsolation()
	if err := errors.Join(o.validate(), o.validateProxy(), isolationErr, configErr); err != nil {
		return plan{}, err
	}
	self, err := os.Executable()
	if err != nil {
		return plan{}, fmt.Errorf("find gangctl's own path: %w", err)
	}
	programs, err := localcluster.FindPrograms(self)
	if err != nil {
		if _, _, ok := localcluster.Sudoer(); ok {
			err = fmt.Errorf("%w\nsudo passes on neither your PATH nor NOMAD_BIN; write sudo NOMAD_BIN=... gangctl dev", err)
		}
		return plan{}, err
	}
	p := plan{isolation: isolation, cluster: localcluster.Config{
		Dir:            o.dir,
		Programs:       programs,
		Nodes:          o.simulatedNodes(),
		ACL:            o.acl,
		Proxy:          o.proxy,
		NoController:   o.noController,
		Controller:     localcluster.ControllerSpec{ConfigFile: o.config},
		AwaitLeader:    true,
		StateNamespace: stateNamespace,
	}}
	if o.realGPUs {
		if p.realGPUs, err = localcluster.FindGPUs(ctx, programs); err != nil {
			return plan{}, fmt.Errorf("-real-gpus found no GPU to use: %w", err)
		}
		p.cluster.Nodes = []localcluster.NodeSpec{o.realNode(p.realGPUs)}
	}
	for i := range p.cluster.Nodes {
		isolation.apply(&p.cluster.Nodes[i])
		if o.features != "" {
			p.cluster.Nodes[i].Meta = map[string]string{names.NodeMetaFeatures: o.features}
		}
	}
	return p, nil
}

func (o options) simulatedNodes() []localcluster.NodeSpec {
	nodes := localcluster.Nodes(o.nodes, o.gpus)
	for i := range nodes {
		nodes[i].GPUModel, nodes[i].GPUMemory = o.model, o.memory
	}
	return nodes
}

func (o options) realNode(gpus []gpu.Probed) localcluster.NodeSpec {
	node := localcluster.RealNode(gpus)
	node.DriverConfig = fmt.Sprintf("gpu_ids = %q\n", names.GPUIDsOrdinals)

	if o.given["foreign-memory"] {
		node.DeviceConfig += fmt.Sprintf("foreign_memory_limit = %q\n", o.foreignMemory)
	}
	return node
}

func (o options) validate() error {
	if o.realGPUs {
		return o.validateForRealGPUs()
	}
	var problems []error
	if o.nodes < 1 || o.nodes > localcluster.MaxNodes {
		problems = append(problems, fmt.Errorf("-nodes must be 1 to %d, not %d", localcluster.MaxNodes, o.nodes))
	}
	if o.gpus < 0 || o.gpus > localcluster.MaxGPUsPerNode {
		problems = append(problems, fmt.Errorf("-gpus must be 0 to %d, not %d", localcluster.MaxGPUsPerNode, o.gpus))
	}
	if o.given["foreign-memory"] {
		problems = append(problems, errors.New("-foreign-memory needs -real-gpus"))
	}
	return errors.Join(problems...)
}

func (o options) validateForRealGPUs() error {
	var problems []error
	if o.given["nodes"] && o.nodes != 1 {
		problems = append(problems, fmt.Errorf("-nodes must be 1 with -real-gpus, not %d, so that each GPU is offered once", o.nodes))
	}
	if bytes, err := humanize.ParseBytes(o.foreignMemory); o.foreignMemory != "off" && (err != nil || bytes < humanize.MiByte) {
		problems = append(problems, fmt.Errorf(`-foreign-memory must be a size from 1MiB, such as 2GiB, or "off", not %.40q`, o.foreignMemory))
	}
	for _, name := range []string{"gpus", "gpu-model", "gpu-memory"} {
		if o.given[name] {
			problems = append(problems, fmt.Errorf("-%s describes simulated GPUs, so it can't go with -real-gpus", name))
		}
	}
	return errors.Join(problems...)
}

func (o options) validateProxy() error {
	if o.proxy && o.noController {
		return errors.New("the proxy is a part of the controller, so -proxy can't go with -no-controller")
	}
	return nil
}

// checkConfig checks the controller's config, and returns its state_namespace unless that is the default.
func (o options) checkConfig() (string, error) {
	if o.config == "" {
		return "", nil
	}
	cfg, err := config.Load(o.config)
	if err != nil {
		return "", err
	}
	if serving := cfg.Proxy.Serving; o.proxy && (serving.CertFile != "" || serving.NomadAddress != "") {
		return "", fmt.Errorf("%s: -proxy serves plain HTTP for the local Nomad, so take cert_file, key_file and nomad_address out of the proxy block", o.config)
	}
	if cfg.StateNamespace == config.Default().StateNamespace {
		return "", nil
	}
	return cfg.StateNamespace, nil
}
