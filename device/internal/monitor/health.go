package monitor

import (
	"cmp"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/internal/gpu"
	"caravan/internal/names"
)

// A fault stops the GPU's gangs, so a GPU that fails only briefly is busy and not yet at fault.
const (
	failuresToFault = 3
	// NVML can stall for many seconds on a healthy GPU, as when a large process ends.
	silenceToFault = 2 * time.Minute
)

// judge returns the offer of a GPU, if it has one. The caller holds mu, here and below.
func (m *Monitor) judge(c *card, r *reading, now time.Time) (Offer, bool) {
	c.polls++
	answerFault, answerBusy := c.judgeAnswer(r.err, now)
	if !m.offered(c, r) {
		return Offer{}, false
	}
	c.keepModes(r)
	loadErr := m.load(c)
	c.noteECC(r.status.UncorrectedECC, now)
	pendingBusy := m.judgePending(c, now)
	recoveryFault, recoveryBusy := m.judgeRecovery(c)
	memoryFault, memoryBusy := m.judgeMemory(c, r.status)
	record, resizing, saveErr := m.updateRecord(c, r, now)
	storeBusy := ""
	if err := cmp.Or(loadErr, saveErr); err != nil {
		storeBusy = "the plugin can't keep its state: " + err.Error()
	}
	problem := cmp.Or(m.storedFault(c), answerFault, memoryFault, recoveryFault)
	busy := cmp.Or(answerBusy, recoveryBusy, memoryBusy, pendingBusy, storeBusy, m.cannotStart(c), resizing, m.foreignUse(c, r))
	if problem == "" && busy != "" {
		problem = names.BusyPrefix + busy
	}
	m.logChange(c, problem)
	offer := Offer{Info: c.info, SliceMilli: record.SliceMilli, Problem: problem, ComputeMode: c.computeMode, NVLinkDomain: c.fabric.Domain}
	if r.err == nil {
		offer.Status = &r.status
	}
	return offer, true
}

func (c *card) judgeAnswer(err error, now time.Time) (fault, busy string) {
	if err == nil {
		c.failures = 0
		return "", ""
	}
	if c.failures == 0 {
		c.failingSince = now
	}
	c.failures++
	c.watched = false // A reset ends the watch.
	switch silent := errors.Is(err, errNoAnswer); {
	case errors.Is(err, gpu.ErrLost), silent && now.Sub(c.failingSince) >= silenceToFault:
		return err.Error(), ""
	case !silent && c.failures >= failuresToFault:
		return "NVML fails on the GPU: " + err.Error(), ""
	default:
		return "", err.Error()
	}
}

// offered reports whether the GPU is ours to offer, and logs what can't be seen of it.
func (m *Monitor) offered(c *card, r *reading) bool {
	uuid := c.info.UUID
	if r.err != nil {
		return !c.mig
	}
	c.mig, c.watched = r.status.MIG, !r.status.MIG && r.watchErr == nil
	if c.mig {
		m.notice(hclog.Info, "mig "+uuid, "leaving a GPU in MIG mode to NVIDIA's plugin", "gpu", uuid)
		return false
	}
	m.notice(hclog.Info, "mig "+uuid, "")
	if r.watchErr != nil {
		m.notice(hclog.Warn, "xids "+uuid, "the GPU's XIDs go unseen", "gpu", uuid, "error", r.watchErr)
	}
	if r.processErr != nil {
		m.notice(hclog.Warn, "processes "+uuid, "processes outside Nomad go unseen", "gpu", uuid, "error", r.processErr)
	}
	return true
}

func (m *Monitor) logChange(c *card, problem string) {
	switch {
	case problem == c.problem:
	case problem == "":
		m.log.Info("the GPU is healthy again", "gpu", c.info.UUID)
	case names.IsFault(problem):
		m.log.Error("the GPU is unhealthy", "gpu", c.info.UUID, "cause", problem, "state_dir", m.store)
	default:
		m.log.Warn("the GPU takes no new tasks", "gpu", c.info.UUID, "cause", problem)
	}
	c.problem = problem
}
