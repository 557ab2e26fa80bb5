package loop

// levels returns life.Gang.Levels.
func (c *Controller) levels() []string {
	// The last level is the node itself.
	levels := make([]string, len(c.config.Levels)-1)
	for i := range levels {
		levels[i] = c.config.Levels[i].Attribute
	}
	return levels
}
