package peers

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"caravan/gangctl/internal/member/protocol"
	"caravan/gangctl/internal/member/step"
)

// memberOnlyVariables describe one member, or hold its credentials, so they are never sent with a
// step. A name that ends in _ is a prefix.
const memberOnlyVariables = "NOMAD_ GANG_ CARAVAN_ NVIDIA_ CUDA_MPS_ CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER NCCL_HOSTID RANK HOSTNAME TMPDIR " +
	"VAULT_TOKEN CONSUL_TOKEN CONSUL_HTTP_TOKEN PET_NODE_RANK PET_LOCAL_ADDR TF_CONFIG JAX_PROCESS_ID DMLC_TASK_ID SPARK_LOCAL_IP"

// IsForwarded reports whether a variable, as KEY=value, may go from one member to another.
func IsForwarded(entry string) bool {
	key, _, _ := strings.Cut(entry, "=")
	return strings.HasPrefix(key, "CARAVAN_STEP_") || !slices.ContainsFunc(strings.Fields(memberOnlyVariables), func(own string) bool {
		return key == own || strings.HasSuffix(own, "_") && strings.HasPrefix(key, own)
	})
}

// folders returns the host's paths of the task's folder and of the allocation's shared folder. They
// are empty in a container, whose paths are the same on every member. An isolated task can find them
// only in its working folder and in HOME.
func folders(env step.Env) [2]string {
	alloc := "/" + env.Get("NOMAD_ALLOC_ID") + "/"
	dir, _ := os.Getwd() // If this fails, the other two paths are still tried.
	for _, path := range []string{env.Get("NOMAD_TASK_DIR"), env.Get("HOME"), dir} {
		if parent, _, found := strings.Cut(path, alloc); found && alloc != "//" {
			return [2]string{parent + alloc + env.Get("NOMAD_TASK_NAME"), parent + alloc + "alloc"}
		}
	}
	return [2]string{}
}

// OwnsPath reports whether a path lies in this task's own folder.
func (g *Gang) OwnsPath(path string) bool {
	task := folders(g.env)[0]
	return task != "" && strings.HasPrefix(path+"/", task+"/") || strings.HasPrefix(path+"/", "/local/") && g.env.Get("NOMAD_TASK_DIR") == "/local"
}

// NewRequest returns a request for steps that each book need, and start in dir with this process's
// environment.
func (g *Gang) NewRequest(need step.Need, dir string) protocol.Open {
	open := protocol.Open{Need: need, Dir: []byte(dir), Folders: folders(g.env)}
	for _, entry := range g.env {
		if IsForwarded(entry) {
			open.Env = append(open.Env, []byte(entry))
		}
	}
	return open
}

// localize returns the environment and the working folder of a request's steps on this member. Paths
// in the sender's task and allocation folders are replaced by this member's.
func (g *Gang) localize(open protocol.Open) (step.Env, string, error) {
	var pairs []string
	for i, own := range folders(g.env) {
		if own != "" && open.Folders[i] != "" {
			pairs = append(pairs, open.Folders[i], own)
		}
	}
	relocate := strings.NewReplacer(pairs...)
	entries := make([]string, len(open.Env))
	for i, entry := range open.Env {
		entries[i] = relocate.Replace(string(entry))
	}
	dir := relocate.Replace(string(open.Dir))
	if g.OwnsPath(dir) {
		_ = os.MkdirAll(dir, 0o777) // The check below reports a failure.
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, "", fmt.Errorf("the working folder %s does not exist there", dir)
	}
	return g.env.With(entries...), dir, nil
}
