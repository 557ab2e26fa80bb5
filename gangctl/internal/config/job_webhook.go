package config

// JobWebhook is where to announce each job's start and end.
type JobWebhook struct{}

func defaultJobWebhook() JobWebhook { return JobWebhook{} }

func (c *Config) readJobWebhook(*section) {}
