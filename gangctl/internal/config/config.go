// Package config reads the controller's HCL config.
package config

import (
	"time"

	"caravan/internal/sched"
)

// Config is the controller's settings. docs/configuration.md describes the file.
type Config struct {
	Sched sched.Config
	// Levels has the same levels as Sched.Levels, in the same order. The last is the host.
	Levels []Level

	// Bind is the host and port of the HTTP API, or "" if the file names none.
	Bind string
	// StateNamespace is the Nomad namespace of the variables that belong to no job.
	StateNamespace string

	// StartTimeout is how long an admitted gang may take to be placed whole.
	StartTimeout time.Duration
	// DownloadTimeout replaces StartTimeout while members download or run their prestart tasks.
	DownloadTimeout time.Duration
	// KeepRoom is how long the resources of a restarting gang stay reserved for it after its members
	// have exited.
	KeepRoom time.Duration
	// RestartDelay is the wait before a gang's first restart. It grows to MaxRestartDelay.
	RestartDelay    time.Duration
	MaxRestartDelay time.Duration

	// PreemptSignal, such as "SIGUSR1", is sent to a preempted gang PreemptGrace before it is stopped.
	// With "" the gang is stopped at once, and has only its kill_signal and kill_timeout.
	PreemptSignal string
	PreemptGrace  time.Duration
	// MaxGrace is the most time that a job's gang_checkpoint gets.
	MaxGrace time.Duration

	// MaxWaiting is how many jobs may be in line for their first attempt.
	MaxWaiting int
	// StopUnheld stops jobs that ask for our GPUs without the hold.
	StopUnheld bool
	Webhook    Webhook
	Proxy      Proxy
	Owners     Owners
	UnixUsers  UnixUsers
	History    History
	JobWebhook JobWebhook
	Slurm      Slurm
	Dashboard  Dashboard
	// Throughputs is the relative speed by job type and then by GPU model.
	Throughputs map[string]map[string]float64

	LogLevel string
	LogJSON  bool
}

// Level is a level of the topology.
type Level struct {
	Name string
	// Attribute is a Nomad target, such as "${meta.rack}".
	Attribute string
}

// Webhook is where to announce what waiting gangs lack. It is off if URL is "".
type Webhook struct {
	URL string
	// Timeout is for one request, and Retries is how many more follow one that fails.
	Timeout time.Duration
	Retries int
}

// Default returns the settings that hold where there is no file.
func Default() *Config {
	return &Config{
		Sched:           sched.DefaultConfig(),
		Levels:          []Level{{Name: sched.HostLevel, Attribute: "${node.unique.id}"}},
		StateNamespace:  "default",
		StartTimeout:    2 * time.Minute,
		DownloadTimeout: 2 * time.Hour,
		KeepRoom:        2 * time.Minute,
		MaxGrace:        10 * time.Minute,
		RestartDelay:    2 * time.Second,
		MaxRestartDelay: 5 * time.Minute,
		PreemptGrace:    30 * time.Second,
		MaxWaiting:      20000,
		Webhook:         Webhook{Timeout: 10 * time.Second, Retries: 5},
		Proxy:           defaultProxy(),
		History:         defaultHistory(),
		JobWebhook:      defaultJobWebhook(),
		Slurm:           defaultSlurm(),
		LogLevel:        "info",
	}
}
