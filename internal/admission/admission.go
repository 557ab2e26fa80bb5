// Package admission is what the controller tells the driver about a task of an admitted gang.
// It is stored in the admitted job, so its format has a version.
package admission

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// EnvKey is the key of a task's environment that carries an encoded Task. Every task of an
// admitted gang that runs under our driver has it; the driver keeps it from the command.
const EnvKey = "CARAVAN_ADMISSION"

// Missing is why the driver refuses a task that was placed for a gang, and has no EnvKey.
const Missing = "refused to start: the job was submitted again as Nomad placed it, so this allocation has no admission"

// SecondStart is why the driver refuses a task that has been started before in its allocation.
const SecondStart = "refused a second start of this task in its allocation"

const (
	formatVersion = 1
	// variableVersion is the format of a Task with a RosterVariable. A driver that doesn't know the
	// field would wait for ever, and this makes it refuse the task.
	variableVersion = 2
	// ownerVersion is the format of a Task with an Owner, which an older driver would run as a system account too.
	ownerVersion = 3
)

// Task is the controller's decision for one task.
//
// Unless it is Restartable, the driver starts such a task at most once in an allocation. Unless
// Solo is set, it runs no command before gate.IsOpen.
type Task struct {
	Version int `json:"v"`
	// Token is unique to this attempt of this job.
	Token string `json:"token"`
	// Policy is the name of the placement policy that chose the GPUs.
	Policy string `json:"policy,omitempty"`
	// Shares has an entry for each device block. The bookings must match them one to one.
	Shares []Share `json:"shares,omitempty"`
	// Solo marks the only member of a gang, which has no gate. The driver accepts its token
	// for one allocation only, and calls gate.OpenSolo before the command runs.
	Solo bool `json:"solo,omitempty"`
	// Poststop marks a task of that lifecycle. The driver skips it if the gate never opened.
	Poststop bool `json:"poststop,omitempty"`
	// AllOurs says that the group's other tasks are all under our driver, which then knows whether
	// any command has run. If none has, it skips a Poststop task too.
	AllOurs bool `json:"all_ours,omitempty"`
	// AwaitsRelease makes the driver report the task as started, and yet keep its command back
	// until ReleaseSignal has reached any task of the allocation.
	AwaitsRelease bool `json:"awaits_release,omitempty"`
	// SecretDigest is set for a gate that takes its roster by signal. It is the gate.Digest of the
	// roster's secret, which shows that the controller sent it: signals need no right to submit jobs.
	SecretDigest string `json:"secret_digest,omitempty"`
	// RosterVariable is set for a gate that reads its roster through Nomad's Task API, on a node that
	// has names.NodeAttrTaskAPI. It is the variable's path.
	RosterVariable string `json:"roster_variable,omitempty"`
	// Restartable lets the task start again in its allocation after Nomad has stopped it, as for a
	// changed template. After an exit of its own it still can't.
	Restartable bool `json:"restartable,omitempty"`
	// KeepsDisk has the driver keep the allocation's sticky disk when the task ends.
	KeepsDisk bool `json:"keeps_disk,omitempty"`
	// Previous is set for a Solo task with a sticky disk. It is the gate.ShortID of the allocation
	// whose data the member takes over, if that is on the same node.
	Previous string `json:"previous,omitempty"`
	// GPUIDs is names.GPUIDsUUIDs or names.GPUIDsOrdinals, or empty for the driver's default.
	GPUIDs string `json:"gpu_ids,omitempty"`
	// SharedIPC joins the task with those of its attempt that are waiting on the same node when the
	// first of them runs. They share /dev/shm, and can open each other's GPUs.
	SharedIPC bool `json:"shared_ipc,omitempty"`
	// Owner is set for a task whose user is the Unix user of its job's owner.
	Owner *Owner `json:"owner,omitempty"`
}

// Owner has what the driver must check of a task that runs as its job's owner.
type Owner struct {
	// MinUID is the lowest user ID that is a person's, or 0 if the operator has named the account.
	MinUID uint32 `json:"min_uid,omitempty"`
	// Scripts has the ScriptCommand of each script check and change script. Nomad adds a check to a running
	// task for anyone who submits its job again, so the driver runs only these.
	Scripts []string `json:"scripts,omitempty"`
}

// ScriptCommand encodes a command with its arguments so that Nomad finds nothing in it to interpolate.
func ScriptCommand(argv []string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(strings.Join(argv, "\x00")))
}

var reference = regexp.MustCompile(`\$\{[^}]+\}`)

// HasScript reports whether a command is one of Scripts, as it was written or with a task's variables filled in.
func (o Owner) HasScript(argv []string, env map[string]string) bool {
	asked := strings.Join(argv, "\x00")
	return slices.ContainsFunc(o.Scripts, func(script string) bool {
		written, err := base64.RawURLEncoding.DecodeString(script)
		filled := reference.ReplaceAllStringFunc(string(written), func(name string) string {
			if value, set := env[name[2:len(name)-1]]; set {
				return value
			}
			return name
		})
		return err == nil && (asked == string(written) || asked == filled)
	})
}

// Share is a part of one GPU, which must be one of GPUs.
type Share struct {
	Milli int      `json:"milli"`
	GPUs  []string `json:"gpus"`
}

// Encode returns the value for EnvKey.
func (t Task) Encode() string {
	t.Version = formatVersion
	if t.RosterVariable != "" {
		t.Version = variableVersion
	}
	if t.Owner != nil {
		t.Version = ownerVersion
	}
	data, _ := json.Marshal(t) // Strings, numbers and lists of them always encode.
	return string(data)
}

// Decode is the inverse of Encode.
func Decode(value string) (Task, error) {
	var t Task
	if err := json.Unmarshal([]byte(value), &t); err != nil {
		return Task{}, fmt.Errorf("read %s: %w", EnvKey, err)
	}
	if t.Version < formatVersion || t.Version > ownerVersion {
		return Task{}, fmt.Errorf("read %s: format %d is unknown to this driver; upgrade it", EnvKey, t.Version)
	}
	return t, nil
}
