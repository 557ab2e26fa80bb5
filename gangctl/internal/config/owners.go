package config

// Owners says how a token is turned into an owner.
type Owners struct{}

func (c *Config) readOwners(*section) {}
