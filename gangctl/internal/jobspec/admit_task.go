package jobspec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/admission"
	"caravan/internal/gate"
	"caravan/internal/names"
)

const sharedDir = "${NOMAD_ALLOC_DIR}/"

func (s *Spec) admitTask(e editor, group *Group, task *api.Task, plan Plan, shares []SharePlan) {
	if len(shares) > 0 {
		kinds := blockKinds(group, task.Name)
		shares = uniteKinds(shares, kinds)
		pinDevices(e.child("Resources"), task, shares, kinds)
	}
	if plan.RunAs.User != "" && task.Driver == names.Driver {
		e.set("User", plan.RunAs.User)
	}
	narrowCDI(e, task, len(shares))
	s.addRDMA(e, task, len(shares), plan.RDMA)
	env := s.taskEnv(group, task, plan, shares)
	for _, key := range slices.Sorted(maps.Keys(env)) {
		e.child("Env").set(key, env[key])
	}
	switch {
	case s.Solo(), task.Driver == names.Driver && !s.nomadNeedsEnv(group, task):
	case !hasHook(task, api.TaskLifecycleHookPrestart):
		// It comes first, so that the task's own templates can override it.
		e.insert("Templates", 0, object{
			"SourcePath": "../alloc/" + gate.EnvFile(task.Name), "DestPath": gate.EnvCopy,
			"Envvars": true, "ChangeMode": "noop", "Once": rendersOnce(e.target),
		})
	case task.Driver == "raw_exec" || task.Driver == "exec":
		waitForGate(e.child("Config"))
	}
	if main := group.MainTasks(); len(main) > 0 && main[0] == task.Name {
		s.publishPorts(e, group, task)
	}
}

// rendersOnce reports whether a template that we add to a task must have "once" set. Nomad keeps the variables
// either of the templates that have it or of those that don't, so ours must match the task's own.
func rendersOnce(task object) bool {
	templates := objects(task["Templates"])
	return len(templates) > 0 && !slices.ContainsFunc(templates, func(t object) bool { return t["Once"] != true })
}

// nomadNeedsEnv reports whether Nomad itself may interpolate the gang's variables for a task. If not, our
// driver sets them without a template, which would cost each member several process starts.
func (s *Spec) nomadNeedsEnv(group *Group, task *api.Task) bool {
	for key := range task.Env {
		if strings.HasPrefix(key, "GANG_") {
			return true
		}
	}
	text, err := json.Marshal([]any{task, group.Source.Services, group.Source.Meta, s.Source.Meta})
	others := strings.NewReplacer("${NOMAD_", "", "${attr.", "", "${meta.", "", "${node.", "", "${device.", "")
	return err != nil || len(task.Templates) > 0 || strings.Contains(others.Replace(string(text)), "${")
}

// taskEnv returns what is known of a task's environment before it is placed.
func (s *Spec) taskEnv(group *Group, task *api.Task, plan Plan, shares []SharePlan) map[string]string {
	env := map[string]string{
		gate.EnvHostFile:   sharedDir + gate.HostFile,
		gate.EnvPeersFile:  sharedDir + gate.PeersFile,
		gate.EnvSecretFile: sharedDir + gate.SecretFile,
	}
	if task.Driver == names.Driver {
		decided := admission.Task{
			Token: plan.Token, Policy: plan.Policy, Solo: s.Solo(), Previous: plan.Previous,
			Poststop: hasHook(task, api.TaskLifecycleHookPoststop), AwaitsRelease: s.AwaitsRelease(group, task),
			Restartable: s.RestartsInPlace(group, task.Name), GPUIDs: s.Options.GPUIDs,
			SharedIPC: s.Options.SharedIPC && !s.Solo() && len(shares) > 0, Owner: plan.RunAs.forDriver(group, task),
		}
		decided.AllOurs, decided.KeepsDisk = decided.Poststop && group.usesOnlyOurDriver(), group.KeepsDisk() && group.usesOnlyOurDriver()
		for _, share := range shares {
			decided.Shares = append(decided.Shares, admission.Share{Milli: share.Milli, GPUs: share.GPUs})
		}
		env[admission.EnvKey] = decided.Encode()
	}
	maps.Copy(env, prestartGPUEnv(group, task))
	if s.needsNCCLHost(group, task) {
		env[names.EnvNCCLHost] = ncclHost
	}
	if plan.Task != nil {
		maps.Copy(env, plan.Task.Env())
	}
	if s.Solo() {
		maps.Copy(env, soloEnv(task, plan))
	}
	return env
}

// soloEnv returns the variables that the gate would give the only member, and leaves the port for Nomad to
// fill in.
func soloEnv(task *api.Task, plan Plan) map[string]string {
	label := gate.PortLabel(gate.RendezvousPort)
	self := gate.Member{Address: plan.Address, Ports: []int{0}}
	if self.Address == "" {
		self.Address = "${NOMAD_IP_" + label + "}"
	}
	roster := gate.Roster{Attempt: plan.Attempt, Groups: []gate.Group{{Ranked: true}}, Members: []gate.Member{self}}
	env := roster.Env(0, gate.Task{Sets: slices.Collect(maps.Keys(task.Env))})
	if _, ok := env[gate.EnvMasterPort]; ok {
		env[gate.EnvMasterPort] = "${NOMAD_HOST_PORT_" + label + "}"
	}
	return env
}

// waitForGate keeps a command from running until the gate is open. Nomad starts all prestart
// tasks at once, and only our own driver knows to wait.
func waitForGate(config editor) {
	// Nomad looks for the command in the task's own folders first, and makes it executable.
	script := fmt.Sprintf(`until [ -e "$NOMAD_ALLOC_DIR/%s" ]; do sleep 0.2; done; c=$1; shift; `+
		`for p in "$NOMAD_TASK_DIR/$c" "$NOMAD_TASK_DIR/../$c" "$c"; do `+
		`if [ -f "$p" ]; then [ -x "$p" ] || chmod +x "$p"; c=$p; break; fi; done; exec "$c" "$@"`, gate.OpenFile)
	config.insert("args", 0, "-c", script, names.GateTask, config.target["command"])
	config.set("command", "/bin/sh")
}

// publishPorts opens the gang's ports on a container that has a network of its own.
func (s *Spec) publishPorts(e editor, group *Group, task *api.Task) {
	mode, _ := task.Config["network_mode"].(string)
	borrowed := mode == "host" || mode == "none" || strings.Contains(mode, ":")
	// Docker publishes the ports of a task's own network block only while the config lists none.
	ownPorts := task.Resources != nil && len(task.Resources.Networks) > 0 && task.Config["ports"] == nil
	if !IsContainer(task) || group.OwnNetwork() || borrowed || ownPorts {
		return
	}
	for i := range gate.PortCount(s.Options.Framework) {
		e.child("Config").append("ports", gate.PortLabel(i))
	}
}

// gateTask returns a group's gate, which gets its roster in the quickest way that is open to it.
func (s *Spec) gateTask(group string, plan Plan) object {
	newGate := func(decided admission.Task) object {
		return addedTask(names.GateTask, api.TaskLifecycleHookPrestart, object{"gate": true}, decided)
	}
	jobID := valueOr(s.Source.ID, "")
	if !GateHasVariable(jobID, group) {
		return newGate(admission.Task{Token: plan.Token, SecretDigest: gate.Digest(plan.Secret)})
	}
	// Nomad shows a member as running while a gate without a template waits, which would mislead
	// where groups wait long for their turn.
	if plan.TaskAPI && !s.Options.InOrder {
		task := newGate(admission.Task{Token: plan.Token, RosterVariable: GatePath(jobID, group)})
		// Only the driver sees a gate's environment, while any user could read a token's file.
		task["Identity"] = object{"Env": true}
		return task
	}
	task := newGate(admission.Task{Token: plan.Token})
	task["Templates"] = []any{object{
		"EmbeddedTmpl": "{{ with nomadVar " + strconv.Quote(GatePath(jobID, group)) + " }}{{ ." + gate.RosterItem + " }}{{ end }}",
		"DestPath":     gate.RosterFile, "ChangeMode": "noop",
	}}
	return task
}

// diskKeeperTask returns a poststop task that lets our driver keep the disk of an allocation whose tasks it
// doesn't all run.
func diskKeeperTask(token string) object {
	return addedTask(names.KeepTask, api.TaskLifecycleHookPoststop, object{"command": "true"}, admission.Task{Token: token, KeepsDisk: true})
}

// addedTask returns a task that the controller adds to a group, and that runs inside our driver.
func addedTask(name, hook string, config object, decided admission.Task) object {
	return object{
		"Name": name, "Driver": names.Driver, "Config": config,
		"Env":           object{admission.EnvKey: decided.Encode()},
		"Lifecycle":     object{"Hook": hook},
		"Resources":     object{"CPU": GateCPU, "MemoryMB": gateMemory},
		"LogConfig":     object{"Disabled": true, "MaxFiles": 1, "MaxFileSizeMB": 1},
		"RestartPolicy": noRestarts(nil),
	}
}
