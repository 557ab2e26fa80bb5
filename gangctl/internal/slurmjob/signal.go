package slurmjob

import (
	"encoding/json"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// Scope says which of a job's processes get a signal of scancel.
type Scope string

// The scopes.
const (
	// ToSteps is the tasks of the steps, with what they have started.
	ToSteps Scope = "steps"
	// ToBatch is the script's shell alone.
	ToBatch Scope = "batch"
	// ToAll is the script, what it has started, and the steps.
	ToAll Scope = "full"
)

// SignalRequest is what the controller has the driver leave for a job's first member.
type SignalRequest struct {
	// Signal is a name such as SIGUSR1, since numbers differ between systems.
	Signal string `json:"signal"`
	Scope  Scope  `json:"scope"`
	// Step, if set, narrows ToSteps to one.
	Step *int `json:"step,omitempty"`
	// Index is that of an array's task. Its member may have gone on to another by the time the request arrives.
	Index *int `json:"index,omitempty"`
}

// Number returns the signal's number on this system.
func (r SignalRequest) Number() syscall.Signal { return unix.SignalNum(r.Signal) }

// Check returns an error for a request that no member could follow.
func (r SignalRequest) Check() error {
	switch {
	case r.Number() == 0:
		return fmt.Errorf("%.40q is not a signal such as SIGUSR1", r.Signal)
	case r.Scope != ToSteps && r.Scope != ToBatch && r.Scope != ToAll:
		return fmt.Errorf("the scope is %.40q, and must be %s, %s or %s", r.Scope, ToSteps, ToBatch, ToAll)
	case r.Step != nil && (*r.Step < 0 || r.Scope != ToSteps):
		return fmt.Errorf("a step has a number from 0, and goes only with the scope %s", ToSteps)
	}
	return nil
}

// Encode returns the request as one line.
func (r SignalRequest) Encode() string {
	text, _ := json.Marshal(r) // It has only strings and numbers.
	return string(text)
}

// DecodeSignalRequest is the inverse of Encode.
func DecodeSignalRequest(text string) (r SignalRequest, err error) {
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return r, fmt.Errorf("read a request for a signal: %w", err)
	}
	return r, r.Check()
}
