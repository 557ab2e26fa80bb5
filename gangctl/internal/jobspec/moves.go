package jobspec

import (
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/sched"
)

// MovableKey is the option that lets a job be moved.
const MovableKey = "gang_movable"

// A gang's new place is stored in its record, which must fit one variable.
const (
	maxMovedMembers = 128
	maxMovedShares  = 512
)

// mobility is "true" or "false". Leaving the key out leaves it to the queue.
func mobility(target *sched.Mobility) *optionValue {
	value := twoWords("true", "false", func(text string) {
		*target = sched.Unmovable
		if text == "true" {
			*target = sched.Movable
		}
	})
	value.Default = ""
	return value
}

// MoveObstacle says why the job is never moved, whatever it or its queue says, and what to change. It returns ""
// if nothing in the jobspec is against a move.
func (s *Spec) MoveObstacle() string {
	shares := 0
	for i := range s.Groups {
		group := &s.Groups[i]
		shares += group.Count * len(group.Shares)
		if group.KeepsDisk() {
			return fmt.Sprintf("the data of the sticky ephemeral_disk of group %q would stay behind: keep it on a volume", group.Name)
		}
		if s.Service() && group.claimsVolumeAlone() {
			return fmt.Sprintf("the old and the new replica of group %q would both need a volume that is for a single node or writer: "+
				"use another access_mode", group.Name)
		}
	}
	switch independent := s.Options.Independent; {
	case s.Options.NoRequeue:
		return RequeueKey + ` = "false" forbids running its commands again: remove that`
	case s.Service() && !independent && !s.Derived():
		return `a service that runs as one gang can't start anew before it stops: set gang_mode = "independent" if its members can run alone`
	case s.Service() && s.Options.MaxParallel > 0:
		return "a new replica starts before the old one stops, which gang_max_parallel could forbid: remove that"
	case !independent && (s.Size() > maxMovedMembers || shares > maxMovedShares):
		return fmt.Sprintf("it has %d members with %d GPUs, and the most that can move are %d with %d", s.Size(), shares, maxMovedMembers, maxMovedShares)
	}
	return ""
}

func (g *Group) claimsVolumeAlone() bool {
	alone := func(v *api.VolumeRequest) bool {
		return strings.HasSuffix(v.AccessMode, "single-writer") || v.Type == "csi" && strings.HasPrefix(v.AccessMode, "single-node")
	}
	for _, volume := range g.Source.Volumes {
		if alone(volume) {
			return true
		}
	}
	return false
}

// moveDifferences warns where gang_movable = "true" does nothing.
func (s *Spec) moveDifferences(warnings []string) []string {
	if s.Options.Scheduling.Mobility != sched.Movable {
		return warnings
	}
	if obstacle := s.MoveObstacle(); obstacle != "" {
		return append(warnings, "the job is never moved despite "+MovableKey+", since "+obstacle)
	}
	return warnings
}
