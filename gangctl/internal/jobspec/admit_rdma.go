package jobspec

import (
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

const rdmaDir = "/dev/infiniband"

// CommonRDMA returns Plan.RDMA for nodes with these attributes: the devices that all of them can use. Docker
// refuses a device that its node lacks, and NCCL fails on an adapter for which it can't lock memory.
func CommonRDMA(nodes []map[string]string) []string {
	var common []string
	for i, attributes := range nodes {
		if attributes[names.NodeAttrRDMADevices] == "" || attributes[names.NodeAttrLockedMemory] != "unlimited" {
			return nil
		}
		own := strings.Split(attributes[names.NodeAttrRDMADevices], ",")
		if i == 0 {
			common = own
		}
		common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(own, name) })
	}
	return common
}

// addRDMA gives a Docker task with GPUs in a gang what our own driver gives its tasks: the adapters and locked
// memory. A task whose config already mentions either is left as it is.
func (s *Spec) addRDMA(e editor, task *api.Task, shares int, devices []string) {
	if task.Driver != "docker" || shares == 0 || s.Size() < 2 || len(devices) == 0 || task.Config["network_mode"] != "host" ||
		mentions([]string{rdmaDir, "memlock"}, task.Config["devices"], task.Config["ulimit"]) {
		return
	}
	var entries []any
	for _, name := range devices {
		entries = append(entries, object{"host_path": rdmaDir + "/" + name, "container_path": rdmaDir + "/" + name})
	}
	config := e.child("Config")
	appendBlocks(config, "devices", entries...)
	appendBlocks(config, "ulimit", object{"memlock": "-1"})
}

// appendBlocks adds to a field of a driver's config, where one block may stand without its list.
func appendBlocks(config editor, field string, blocks ...any) {
	if single, ok := config.target[field].(object); ok {
		config.set(field, []any{single})
	}
	config.append(field, blocks...)
}
