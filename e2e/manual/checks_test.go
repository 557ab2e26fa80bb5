package manual_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/e2e/harness"
	"caravan/internal/names"
	"caravan/internal/userproof/userprooftest"
)

func failure(result harness.Result) error {
	if result.Code == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d: %s%s", result.Code, result.Stdout, result.Stderr)
}

func checkJobspec(c *harness.Cluster, jobspec string) error {
	job, err := c.API.Jobs().ParseHCL(jobspec, true)
	if err != nil {
		return err
	}
	validation, _, err := c.API.Jobs().Validate(job, nil)
	if err != nil {
		return err
	}
	if validation.Error != "" {
		return errors.New(validation.Error)
	}
	result := c.TryGangctl("plan", "-json", c.WriteFile("job.nomad.hcl", jobspec))
	var plan struct{ Verdict string }
	if json.Unmarshal([]byte(result.Stdout), &plan) != nil || !slices.Contains([]string{"start", "preempt", "wait"}, plan.Verdict) {
		return fmt.Errorf("gangctl plan: %s%s", result.Stdout, result.Stderr)
	}
	var problems []error
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.Driver == names.Driver {
				problems = append(problems, checkTaskConfig(c, task.Config))
			}
		}
	}
	return errors.Join(problems...)
}

// checkTaskConfig starts a task with the config, since only a client holds that against the
// driver's schema. The command is replaced, so nothing of the manual's runs.
func checkTaskConfig(c *harness.Cluster, config map[string]any) error {
	task := &api.Task{Name: "main", Driver: names.Driver, Config: maps.Clone(config)}
	if _, ok := config["command"]; ok {
		task.Config["command"] = "true"
	}
	group := api.NewTaskGroup("main", 1).AddTask(task)
	group.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
	id := rand.Text()
	if _, _, err := c.API.Jobs().Register(api.NewBatchJob(id, id, "", 50).AddTaskGroup(group), nil); err != nil {
		return err
	}
	var state *api.TaskState
	c.Eventually("the task to end", func() bool {
		for _, alloc := range c.Allocs(id) {
			state = alloc.TaskStates[task.Name]
		}
		return state != nil && state.State == "dead"
	})
	for _, event := range state.Events {
		if event.Type == api.TaskFailedValidation {
			return errors.New(event.DisplayMessage)
		}
	}
	return nil
}

// checkControllerConfig uses a command that loads the whole config, and calls no webhook.
func checkControllerConfig(c *harness.Cluster, config string) error {
	_, keyFile := userprooftest.NewKey(c.T())
	file := c.WriteFile("controller.hcl", strings.ReplaceAll(config, "/etc/caravan/unix-users.pem", keyFile))
	return failure(c.TryGangctl("sim", "export", "-config", file, "-nodes", file+".nodes.csv", "-pods", file+".pods.csv"))
}

func checkPolicy(c *harness.Cluster, rules string) error {
	return failure(c.TryNomad("acl", "policy", "apply", "manual", c.WriteFile("policy.hcl", rules)))
}

// checkAgentConfig has Nomad validate the whole config, and starts a client with its plugin
// blocks. The rest could name other hosts. The client loads and configures both plugins, but
// doesn't allow the driver, which might start the machine's MPS daemon.
func checkAgentConfig(c *harness.Cluster, config string) error {
	key, _ := userprooftest.NewKey(c.T())
	config = strings.ReplaceAll(config, "MCowBQYDK2VwAyEA...", key.Public().String())
	base := filepath.Join(c.Node(1).Dir, "agent.hcl")
	if err := failure(c.TryNomad("config", "validate", base, c.WriteFile("agent.hcl", config))); err != nil {
		return err
	}
	body, err := parseHCL(config)
	if err != nil {
		return err
	}
	node := harness.NodeSpec{NoDriver: true, Plugins: []string{c.Programs().DevicePlugin, c.Programs().DriverPlugin}}
	for _, b := range body.Blocks {
		if b.Type != "plugin" {
			continue
		}
		if len(b.Labels) != 1 || !slices.Contains([]string{names.DevicePlugin, names.DriverPlugin, "raw_exec"}, b.Labels[0]) {
			return fmt.Errorf("the client has no plugin %q, and would ignore the block", b.Labels)
		}
		node.AgentConfig += string(b.Range().SliceBytes([]byte(config))) + "\n"
	}
	if node.AgentConfig == "" {
		return nil
	}
	started, err := c.StartNode(node)
	if err != nil {
		return err
	}
	defer harness.Stop(started)
	return started.WaitReady(context.Background())
}
