package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"caravan/driver/internal/sandbox"
	"caravan/plugin/schema"
)

// Task is a task's config block. Its JSON form is stored in Nomad's handle of the task.
type Task struct {
	Command string   `hcl:"command"  json:"command,omitempty"`
	Args    []string `hcl:"args"     json:"args,omitempty"`
	WorkDir string   `hcl:"work_dir" json:"work_dir,omitempty"`
	Unveil  []string `hcl:"unveil"   json:"unveil,omitempty"`
	// PyTorchFraction is nil for the plugin's setting.
	PyTorchFraction *bool `hcl:"pytorch_fraction" json:"pytorch_fraction,omitempty"`
	// HardLimit, if false, leaves the task to the memory guard.
	HardLimit *bool `hcl:"hard_limit" json:"hard_limit,omitempty"`
	// Gate marks the task that the controller adds to hold an allocation back.
	Gate bool `hcl:"gate" json:"gate,omitempty"`
	// Interrupt marks a task of the controller's that ends the downloads of the allocation with this ID.
	Interrupt string `hcl:"interrupt" json:"interrupt,omitempty"`
}

// DecodeTask reads the block that Nomad sent, and reports every problem in it.
func DecodeTask(block []byte) (Task, error) {
	var t Task
	if err := schema.Decode(block, &t); err != nil {
		return t, err
	}
	if err := t.validate(); err != nil {
		return t, fmt.Errorf("the task's config block: %w", err)
	}
	return t, nil
}

var allocID = regexp.MustCompile(`^[0-9a-f-]{36}$`)

func (t Task) validate() error {
	_, err := Unveil("unveil", t.Unveil, sandbox.Untrusted)
	errs := []error{err}
	switch {
	case t.Interrupt != "":
		if t.Gate || t.Command != "" || !allocID.MatchString(t.Interrupt) {
			errs = append(errs, errors.New("interrupt takes the whole ID of an allocation, and no command"))
		}
	case t.Gate && (t.Command != "" || len(t.Args) > 0):
		errs = append(errs, errors.New("a gate runs no command"))
	case !t.Gate && t.Command == "":
		errs = append(errs, errors.New("command is required"))
	}
	if slices.ContainsFunc(t.Argv(), func(word string) bool { return strings.ContainsRune(word, 0) }) {
		errs = append(errs, errors.New("command and args can't hold a NUL byte"))
	}
	return errors.Join(errs...)
}

// Argv is the command and its arguments.
func (t Task) Argv() []string { return append([]string{t.Command}, t.Args...) }
