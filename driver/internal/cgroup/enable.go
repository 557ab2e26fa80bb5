package cgroup

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Enable gives the v2 cgroup at dir a controller, by turning it on in every cgroup above it. It
// does nothing if the kernel lacks the controller.
func Enable(root, dir, controller string) error {
	lists := func(dir, file string) bool { return slices.Contains(strings.Fields(read(dir, file)), controller) }
	if !lists(root, "cgroup.controllers") || lists(dir, "cgroup.controllers") {
		return nil
	}
	if !strings.HasPrefix(dir, root+"/") {
		return fmt.Errorf("turn on the %s controller: the cgroup is not below %s", controller, root)
	}
	parent := filepath.Dir(dir)
	if err := Enable(root, parent, controller); err != nil {
		return err
	}
	if err := write(parent, "cgroup.subtree_control", "+"+controller); err != nil {
		return fmt.Errorf("turn on the %s controller: %w", controller, err)
	}
	return nil
}
