// Package config declares the plugin's config block and the task's.
package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"caravan/driver/internal/hardware"
	"caravan/driver/internal/mps"
	"caravan/driver/internal/sandbox"
	"caravan/internal/names"
	"caravan/internal/userproof"
	"caravan/plugin/schema"
)

// The values of Plugin.Isolation.
const (
	IsolationRequired = "required"
	// IsolationPartial does without cgroups where there are none.
	IsolationPartial = "partial"
	IsolationNone    = "none"
)

// The values of Plugin.MemoryGuard.
const (
	GuardKill = "kill"
	GuardWarn = "warn"
	GuardOff  = "off"
)

// Plugin is the operator's config. docs/driver.md describes each key.
type Plugin struct {
	Isolation     string        `hcl:"isolation"`
	DefaultUser   string        `hcl:"default_user"`
	AllowRoot     bool          `hcl:"allow_root"`
	UnveilPaths   []string      `hcl:"unveil_paths"`
	UnveilByTask  bool          `hcl:"unveil_by_task"`
	HidePaths     []string      `hcl:"hide_paths"`
	PassEnv       []string      `hcl:"pass_env"`
	MemoryGuard   string        `hcl:"memory_guard"`
	GuardInterval time.Duration `hcl:"memory_guard_interval"`
	NVMLLibrary   string        `hcl:"nvml_library"`
	MPS           mps.Config    `hcl:"mps"`
	// HardLimit is nil to follow MemoryGuard. See WantsHardLimit.
	HardLimit       *bool  `hcl:"hard_limit"`
	LimitContainers bool   `hcl:"limit_containers"`
	AllowSharedIPC  bool   `hcl:"allow_shared_ipc"`
	PyTorchFraction bool   `hcl:"pytorch_fraction"`
	GPUIDs          string `hcl:"gpu_ids"`
	InfiniBand      bool   `hcl:"infiniband"`
	IMEXChannels    []int  `hcl:"imex_channels"`
	DevRoot         string `hcl:"dev_root"`
	// UserProofKeys, if there are any, make a task wait up to ProofTimeout for the controller's proof of its user.
	UserProofKeys []string      `hcl:"user_proof_keys"`
	ProofTimeout  time.Duration `hcl:"user_proof_timeout"`
}

// Default is the config of an empty block.
func Default() Plugin {
	return Plugin{
		Isolation: IsolationRequired, DefaultUser: "nobody", ProofTimeout: 2 * time.Minute,
		MemoryGuard: GuardKill, GuardInterval: time.Second, MPS: mps.DefaultConfig(),
		LimitContainers: true, AllowSharedIPC: true, GPUIDs: names.GPUIDsUUIDs, InfiniBand: true, DevRoot: "/dev",
	}
}

// Decode reads the block that Nomad sent, and reports every problem in it.
func Decode(block []byte) (Plugin, error) {
	p := Default()
	err := schema.Decode(block, &p)
	return p, errors.Join(err, p.validate())
}

// Isolated reports whether tasks run in a sandbox.
func (p Plugin) Isolated() bool { return p.Isolation != IsolationNone }

// WantsProof reports whether a task runs as anybody but DefaultUser only on the controller's proof.
func (p Plugin) WantsProof() bool { return len(p.UserProofKeys) > 0 }

// ProofKeys parses UserProofKeys.
func (p Plugin) ProofKeys() ([]userproof.PublicKey, error) {
	var keys []userproof.PublicKey
	for i, text := range p.UserProofKeys {
		key, err := userproof.ParsePublicKey(text)
		if err != nil {
			return nil, fmt.Errorf("entry %d of user_proof_keys: %w", i+1, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// WantsHardLimit is true by default only where the guard kills: an operator who chose otherwise lets
// tasks pass their shares.
func (p Plugin) WantsHardLimit() bool {
	if p.HardLimit != nil {
		return *p.HardLimit
	}
	return p.MemoryGuard == GuardKill
}

// Devices is the node's /dev.
func (p Plugin) Devices() hardware.Devices { return hardware.Devices(p.DevRoot) }

// UnveilsIMEX reports whether the operator shows IMEX channels through unveil_paths.
func (p Plugin) UnveilsIMEX() bool {
	return slices.ContainsFunc(p.UnveilPaths, func(entry string) bool { return strings.Contains(entry, ":/dev/"+hardware.IMEXDir) })
}

func (p Plugin) validate() error {
	_, unveilErr := Unveil("unveil_paths", p.UnveilPaths, sandbox.Trusted)
	errs := []error{
		oneOf("isolation", p.Isolation, IsolationRequired, IsolationPartial, IsolationNone),
		oneOf("memory_guard", p.MemoryGuard, GuardKill, GuardWarn, GuardOff),
		oneOf("gpu_ids", p.GPUIDs, names.GPUIDsUUIDs, names.GPUIDsOrdinals),
		absolute("mps.dir", p.MPS.Dir), absolute("dev_root", p.DevRoot), unveilErr, p.validateProof(),
	}
	for _, channel := range p.IMEXChannels {
		if channel < 0 {
			errs = append(errs, fmt.Errorf("imex_channels has %d, and channels are numbered from 0", channel))
		}
	}
	for _, path := range p.HidePaths {
		errs = append(errs, absolute("hide_paths", path))
	}
	if p.DefaultUser == "" {
		errs = append(errs, errors.New(`default_user is empty; name a user such as "nobody"`))
	}
	if p.MPS.Control == "" {
		errs = append(errs, errors.New("mps.control is empty; name NVIDIA's control program, or leave the key out"))
	}
	if least := 10 * time.Millisecond; p.GuardInterval < least {
		errs = append(errs, fmt.Errorf("memory_guard_interval is %s, and must be at least %s", p.GuardInterval, least))
	}
	return errors.Join(errs...)
}

func (p Plugin) validateProof() error {
	_, err := p.ProofKeys()
	errs := []error{err}
	if p.WantsProof() && (p.DefaultUser == "root" || p.DefaultUser == "0") {
		errs = append(errs, errors.New(`default_user is root, which needs no proof and can become anybody; with user_proof_keys name a user such as "nobody"`))
	}
	if p.ProofTimeout < time.Second {
		errs = append(errs, fmt.Errorf("user_proof_timeout is %s, and must be at least 1s", p.ProofTimeout))
	}
	return errors.Join(errs...)
}

// Unveil parses the entries of the list named key.
func Unveil(key string, entries []string, trust sandbox.Trust) ([]sandbox.Bind, error) {
	var binds []sandbox.Bind
	var errs []error
	for _, entry := range entries {
		bind, err := sandbox.ParseUnveil(entry, trust)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", key, err))
		}
		binds = append(binds, bind)
	}
	return binds, errors.Join(errs...)
}

func oneOf(key, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s is %q, and must be one of %q", key, value, allowed)
}

func absolute(key, path string) error {
	if filepath.IsAbs(path) {
		return nil
	}
	return fmt.Errorf("%s: %q must be an absolute path", key, path)
}
