package jobspec

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

const interruptPrefix = "caravan-interrupt/"

// InterruptKey names the job that ends the downloads of an allocation.
func InterruptKey(namespace, allocID string) Key { return Key{namespace, interruptPrefix + allocID} }

// InterruptedAlloc returns the ID of the allocation whose downloads the job is there to end, or "" for any
// other job.
func (j *Job) InterruptedAlloc() string {
	if allocID, found := strings.CutPrefix(j.ID, interruptPrefix); found && j.Form == Plain && j.Name == names.InterruptTask {
		return allocID
	}
	return ""
}

// InterruptJob returns the JSON of a job that ends the downloads of an allocation. It has one task under our
// driver, on the allocation's node, that runs no command. The time is in its meta, so that Nomad runs it again
// if it is registered again.
func InterruptJob(namespace, allocID string, node *api.Node, now time.Time) ([]byte, error) {
	return json.Marshal(object{
		"ID": InterruptKey(namespace, allocID).ID, "Name": names.InterruptTask, "Namespace": namespace, "Type": api.JobTypeBatch,
		"Priority": 1, "NodePool": node.NodePool, "Datacenters": []string{node.Datacenter},
		"Meta":        object{"caravan_asked": now.UTC().Format(time.RFC3339)},
		"Constraints": []any{constraint("${node.unique.id}", "=", node.ID)},
		"TaskGroups": []any{object{
			"Name": names.InterruptTask, "RestartPolicy": noRestarts(nil), "ReschedulePolicy": object{"Attempts": 0, "Unlimited": false},
			"EphemeralDisk": object{"SizeMB": 10},
			"Tasks": []any{object{
				"Name": names.InterruptTask, "Driver": names.Driver, "Config": object{"interrupt": allocID},
				"Resources": object{"CPU": GateCPU, "MemoryMB": gateMemory},
				"LogConfig": object{"Disabled": true, "MaxFiles": 1, "MaxFileSizeMB": 1},
			}},
		}},
	})
}
