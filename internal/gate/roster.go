package gate

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// RosterItem is the item of the gate's variable that holds the encoded roster.
const RosterItem = "roster"

// MaxMembers is the size of the largest gang. Its roster still fits a variable.
const MaxMembers = 2048

const (
	rosterPrefix = "v1:"
	// A Nomad variable holds 64 KiB in all.
	maxEncoded = 63 << 10
	maxDecoded = 16 << 20
)

// Roster names the allocations that may pass the gate, and describes the gang to them.
type Roster struct {
	// Token is that of the attempt, as in its tasks' admissions.
	Token     string  `json:"token"`
	Attempt   int     `json:"attempt"`
	Secret    string  `json:"secret"`
	Framework string  `json:"framework,omitempty"`
	Groups    []Group `json:"groups"`
	// Members is in rank order.
	Members []Member `json:"members"`
}

// Group is a group of the jobspec.
type Group struct {
	Name string `json:"name"`
	// Ranked groups make up RANK and WORLD_SIZE.
	Ranked bool   `json:"ranked"`
	Tasks  []Task `json:"tasks"`
}

// Task is a task of a group, other than the gate.
type Task struct {
	Name string `json:"name"`
	// Sets lists the keys of the task's own env block. The gate leaves those alone.
	Sets []string `json:"sets,omitempty"`
	// GPUs is the number of the task's shares.
	GPUs      int `json:"gpus,omitempty"`
	CPU       int `json:"cpu_mhz,omitempty"`
	Cores     int `json:"cores,omitempty"`
	MemoryMiB int `json:"memory_mib,omitempty"`
}

// Member is an allocation that may pass.
type Member struct {
	// Alloc is the ShortID of the allocation.
	Alloc string `json:"alloc"`
	// Group is an index into Roster.Groups.
	Group   int    `json:"group"`
	Address string `json:"address"`
	// Ports has PortCount ports that Nomad gave the member.
	Ports []int `json:"ports"`
	// Env is more environment, by task. It has the GPU variables of tasks under other drivers.
	Env map[string]map[string]string `json:"env,omitempty"`
	// Previous is the ShortID of an allocation on the same node whose sticky disk it takes over.
	Previous string `json:"previous,omitempty"`
}

// ShortID is as much of an allocation's ID as tells it from the others of its job.
func ShortID(allocID string) string { return allocID[:min(len(allocID), 13)] }

// Encode returns the value of RosterItem. It fails if a variable can't hold it.
func (r *Roster) Encode() (string, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if err := json.NewEncoder(zipper).Encode(r); err != nil {
		return "", fmt.Errorf("encode the roster: %w", err)
	}
	if err := zipper.Close(); err != nil {
		return "", fmt.Errorf("encode the roster: %w", err)
	}
	text := rosterPrefix + base64.StdEncoding.EncodeToString(packed.Bytes())
	if len(text) > maxEncoded {
		return "", fmt.Errorf("the roster of %d members takes %d bytes, and a Nomad variable holds %d",
			len(r.Members), len(text), maxEncoded)
	}
	return text, nil
}

// Decode is the inverse of Encode. Every index in the roster that it returns is in range.
func Decode(text string) (*Roster, error) {
	body, ok := strings.CutPrefix(strings.TrimSpace(text), rosterPrefix)
	if !ok {
		return nil, fmt.Errorf("read the roster: its format, %.8q, is unknown to this driver; upgrade it", text)
	}
	unzipper, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(body)))
	if err != nil {
		return nil, fmt.Errorf("read the roster: %w", err)
	}
	r := &Roster{}
	if err := json.NewDecoder(io.LimitReader(unzipper, maxDecoded)).Decode(r); err != nil {
		return nil, fmt.Errorf("read the roster: %w", err)
	}
	for rank, m := range r.Members {
		if m.Group < 0 || m.Group >= len(r.Groups) || len(m.Ports) < PortCount(r.Framework) {
			return nil, fmt.Errorf("read the roster: member %d lacks its group or its ports", rank)
		}
	}
	return r, nil
}
