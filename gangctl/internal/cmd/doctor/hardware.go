package doctor

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"caravan/internal/names"
)

// checkHardware looks at what distributed work needs of a node besides its GPUs.
func (e *checker) checkHardware(nodes []node) {
	const check = "hardware"
	checked := 0
	for _, n := range nodes {
		if n.attributes[names.NodeAttrGPUIDs] == "" || !n.hasRealGPUs() {
			continue
		}
		checked++
		if problem := n.attributes[names.NodeAttrUVM]; problem != "" && problem != "ok" {
			e.add(levelError, check, "CUDA can't start in an isolated task or a container: "+problem+".",
				`Run "nvidia-modprobe -u -c=0" on the node, and at each boot.`, n.name)
		}
		e.checkRDMA(n)
		e.checkIMEX(n)
		if slices.ContainsFunc(n.gpus, func(g gpu) bool { return g.exclusive }) && n.attributes[names.NodeAttrMPS] != "true" {
			e.add(levelWarning, check, "GPUs in the compute mode EXCLUSIVE_PROCESS take no fractions.",
				`Run "nvidia-smi -c DEFAULT" on the node, or set mps { enabled = true } in the driver's config.`, n.name)
		}
	}
	if checked > 0 {
		e.passUnlessFound(check, "Tasks get the device nodes and the locked memory that their nodes' hardware needs.")
	}
}

func (n node) hasRealGPUs() bool {
	return slices.ContainsFunc(n.gpus, func(g gpu) bool { return !g.simulated })
}

func (e *checker) checkRDMA(n node) {
	switch state := n.attributes[names.NodeAttrInfiniBand]; state {
	case "none":
		e.add(levelNote, "hardware", "There is no RDMA adapter, so NCCL uses TCP between nodes.", "", n.name)
	case "ok":
		if bytes, err := strconv.ParseUint(n.attributes[names.NodeAttrLockedMemory], 10, 64); err == nil {
			e.add(levelWarning, "hardware", fmt.Sprintf("Tasks can lock only %s of memory, and RDMA locks all that it sends.", humanize.IBytes(bytes)),
				"Give Nomad's systemd unit LimitMEMLOCK=infinity, and restart it.", n.name)
		}
	default:
		e.add(levelWarning, "hardware", "NCCL will use TCP although the node has an RDMA adapter: "+state+".",
			"Mend that, and tasks that start afterwards get the adapter.", n.name)
	}
}

func (e *checker) checkIMEX(n node) {
	spansNodes := slices.ContainsFunc(n.gpus, func(g gpu) bool { return g.nvlinkDomain != "" })
	const fix = "Start nvidia-imex, make /dev/nvidia-caps-imex-channels/channel0, and set imex_channels = [0] in the driver's config."
	switch state := n.attributes[names.NodeAttrIMEX]; {
	case state == "none" && spansNodes:
		e.add(levelWarning, "hardware", "NVLink reaches other nodes, but tasks can't use it: the node has no IMEX channel.", fix, n.name)
	case state != "none" && state != "ok":
		e.add(levelWarning, "hardware", "Tasks can't use NVLink to other nodes: "+state+".", fix, n.name)
	}
}
