package config

// History says where the history is kept.
type History struct{}

func defaultHistory() History { return History{} }

func (c *Config) readHistory(*section) {}
