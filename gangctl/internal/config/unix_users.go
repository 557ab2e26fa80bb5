package config

// UnixUsers says whether tasks run as their owners' Unix users.
type UnixUsers struct{}

func (c *Config) readUnixUsers(*section) {}
