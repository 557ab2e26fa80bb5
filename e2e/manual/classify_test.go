package manual_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"caravan/e2e/harness"
)

// kind is one thing that a block of HCL can be.
type kind struct {
	name string
	// signs are the top-level names that give it away. A block with labels has "*" after its name.
	signs string
	// wrapper makes a whole file of a fragment, which replaces its %s.
	wrapper string
	check   func(c *harness.Cluster, file string) error
}

const (
	anyTask  = "driver = \"caravan\"\nconfig { command = \"true\" }\n"
	anyGroup = "task \"wrapper\" {\n" + anyTask + "}\n"
)

func within(header, body string) string { return header + " {\n" + body + "\n}\n" }

// kinds go from the most distinct to the least.
func kinds() []kind {
	job := func(body string) string { return within(`job "wrapper"`, "type = \"batch\"\n"+body) }
	group := func(body string) string { return job(within(`group "wrapper"`, body)) }
	task := func(body string) string { return group(within(`task "wrapper"`, body)) }
	plugin := func(label string) string { return within("plugin "+label, within("config", "%s")) }
	return []kind{
		{"a jobspec", "job*", "%s", checkJobspec},
		{"a job's groups", "group*", job("%s"), checkJobspec},
		{"a group's tasks", "task*", group("%s"), checkJobspec},
		{"a task", "driver", task("%s"), checkJobspec},
		{"a task's config", "config", task("driver = \"caravan\"\n%s"), checkJobspec},
		{"part of a task", "resources env template lifecycle kill_signal kill_timeout", task(anyTask + "%s"), checkJobspec},
		{"a task's devices", "device*", task(anyTask + within("resources", "%s")), checkJobspec},
		{"part of a group", "count network volume* ephemeral_disk disconnect restart reschedule", group(anyGroup + "%s"), checkJobspec},
		{"part of a job", "meta constraint affinity spread periodic parameterized", job(within(`group "wrapper"`, anyGroup) + "%s"), checkJobspec},
		{"an agent's config", "plugin* client server telemetry acl tls limits data_dir plugin_dir", "%s", checkAgentConfig},
		{"the device plugin's settings", "simulate slice_milli ignored_gpu_ids", plugin(`"nomad-device-caravan"`), checkAgentConfig},
		{"the driver's settings", "mps isolation unveil_paths memory_guard", plugin(`"nomad-driver-caravan"`), checkAgentConfig},
		{"an ACL policy", "namespace* node node_pool* host_volume* agent operator plugin", "%s", checkPolicy},
		{
			"the controller's config",
			"owners history unix_users queue* job_type* topology placement backfill preemption fair_share webhook job_webhook dashboard proxy bind state_namespace " +
				"start_timeout download_timeout keep_room restart_delay max_restart_delay max_waiting stop_unheld log_level log_json",
			"%s", checkControllerConfig,
		},
	}
}

// checkHCL finds out what a block is from its content, and gives it to the program that reads such.
func checkHCL(c *harness.Cluster, text string) error {
	body, err := parseHCL(text)
	if err != nil {
		return err
	}
	var found []string
	for name := range body.Attributes {
		found = append(found, name)
	}
	for _, b := range body.Blocks {
		found = append(found, b.Type+strings.Repeat("*", min(1, len(b.Labels))))
	}
	for _, k := range kinds() {
		if !slices.ContainsFunc(strings.Fields(k.signs), func(sign string) bool { return slices.Contains(found, sign) }) {
			continue
		}
		if err := k.check(c, strings.Replace(k.wrapper, "%s", text, 1)); err != nil {
			return fmt.Errorf("as %s: %w", k.name, err)
		}
		return nil
	}
	return fmt.Errorf("can't tell what a block with %v is: show the blocks around it, or add it to kinds", found)
}

func parseHCL(text string) (*hclsyntax.Body, error) {
	file, diagnostics := hclsyntax.ParseConfig([]byte(text), "block", hcl.InitialPos)
	if diagnostics.HasErrors() {
		return nil, diagnostics
	}
	body, ok := file.Body.(*hclsyntax.Body)
	if !ok {
		return nil, errors.New("the block has no body")
	}
	return body, nil
}
