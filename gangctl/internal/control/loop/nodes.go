package loop

import (
	"caravan/gangctl/internal/control/fit"
)

func (c *Controller) describeNodes() {
	var levels []string
	for _, level := range c.config.Levels {
		levels = append(levels, level.Attribute)
	}
	before := c.cluster
	c.cluster, c.nodeChanges = fit.NewCluster(c.mirror.SortedNodes(), levels), c.mirror.NodeChanges
	c.warnOfGPUs(before)
}

// warnOfGPUs logs each GPU whose trouble is new.
func (c *Controller) warnOfGPUs(before *fit.Cluster) {
	known := map[string]string{}
	if before != nil {
		for _, node := range before.Nodes {
			for _, gpu := range node.GPUs {
				if gpu.Trouble != "" {
					known[gpu.UUID] = gpu.Trouble
				}
			}
		}
	}
	for _, node := range c.cluster.Nodes {
		for _, gpu := range node.GPUs {
			if gpu.Trouble != "" && gpu.Trouble != known[gpu.UUID] {
				c.log.Warn("a GPU gets no new work", "node", node.Name, "gpu", gpu.UUID, "cause", gpu.Trouble)
			}
		}
	}
}
