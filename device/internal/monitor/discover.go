package monitor

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/device/internal/store"
	"caravan/internal/gpu"
)

// card is all that is known of one GPU. Monitor.mu guards it.
type card struct {
	info    gpu.Info
	ignored bool
	// described is false until the GPU has described itself to this process.
	described bool
	// record is as in the store, once loaded.
	record store.Record
	loaded bool
	// unsaved has the faults that the store has yet to take, and stored those that it last had.
	unsaved []store.Fault
	stored  []store.Fault
	// xids and countedECC are ahead of the record until it is saved.
	xids       []store.XID
	countedECC int64
	pending    []pendingError

	// computeMode, fabric and recovery are as NVML last reported them.
	computeMode string
	fabric      gpu.Fabric
	recovery    gpu.Recovery
	// driverAnswers is whether the last poll got a recovery action, be it "none".
	driverAnswers bool

	polls        int
	mig          bool
	watched      bool
	failures     int
	failingSince time.Time
	foreignPolls int
	foreign      string
	idleSince    time.Time
	problem      string
}

// recall brings back the GPUs that answered earlier in this boot, so that one that has since
// been lost is shown as unhealthy and doesn't vanish.
func (m *Monitor) recall() {
	if m.config.Machine != nil {
		return
	}
	records, _ := m.store.Records() // A bad record is reported when its GPU is found.
	for _, record := range records {
		if record.BootID == m.bootID && !record.GPU.Simulated {
			m.cards[record.GPU.UUID] = &card{info: record.GPU, ignored: m.ignores(record.GPU.UUID)}
		}
	}
}

func (m *Monitor) ignores(uuid string) bool {
	return slices.ContainsFunc(m.config.IgnoredGPUs, func(id string) bool { return strings.EqualFold(id, uuid) })
}

// discover describes the GPUs, unless all of them are known and answer.
func (m *Monitor) discover() {
	count, err := bounded(m.calls, "count", m.library.Count)
	if !m.incomplete(count, err) {
		return
	}
	infos, errs := make([]gpu.Info, count), make([]error, count)
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() {
			infos[i], errs[i] = bounded(m.calls, fmt.Sprint("describe ", i), func() (gpu.Info, error) { return m.library.Describe(i) })
		})
	}
	all.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	for i, info := range infos {
		message := ""
		if errs[i] == nil {
			m.add(info)
		} else {
			message = fmt.Sprintf("GPU %d can't be read: %v", i, errs[i])
		}
		m.notice(hclog.Error, fmt.Sprint("describe ", i), message)
	}
	m.checkIgnored()
}

func (m *Monitor) incomplete(count int, err error) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case err != nil:
		m.notice(hclog.Error, "count", "can't look for GPUs: "+err.Error())
		return false
	case count == 0:
		m.notice(hclog.Info, "count", "offering no GPUs: the machine has none")
	default:
		m.notice(hclog.Info, "count", "")
	}
	working := 0
	for _, c := range m.cards {
		if c.described && c.failures == 0 {
			working++
		}
	}
	return working != count
}

// add keeps the first description of a GPU, because each change of an attribute makes Nomad send
// the whole node again. Only a GPU that has moved is described anew.
func (m *Monitor) add(info gpu.Info) {
	c := m.cards[info.UUID]
	if c == nil {
		c = &card{ignored: m.ignores(info.UUID)}
		m.cards[info.UUID] = c
	}
	if !c.described {
		message := "found a GPU"
		if c.ignored {
			message = "leaving out a GPU that is in ignored_gpu_ids"
		}
		m.log.Info(message, "gpu", info.UUID, "index", info.Index, "model", info.Model, "simulated", info.Simulated)
	}
	if !c.described || c.info.Index != info.Index || c.info.Minor != info.Minor {
		c.info, c.described = info, true
	}
}

func (m *Monitor) checkIgnored() {
	for _, id := range m.config.IgnoredGPUs {
		found := false
		for uuid := range m.cards {
			found = found || strings.EqualFold(uuid, id)
		}
		if !found {
			m.notice(hclog.Warn, "ignored "+id, "ignored_gpu_ids names a GPU that this machine doesn't have", "gpu", id)
		}
	}
}
