package config

import (
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/internal/placement"
)

func (c *Config) read(s *section) {
	if get(s, "bind", &c.Bind) && !isHostPort(c.Bind) {
		s.report("bind", "bind: %q is not a host and port such as \"127.0.0.1:4656\"", c.Bind)
	}
	if get(s, "state_namespace", &c.StateNamespace) && (c.StateNamespace == "" || c.StateNamespace == "*") {
		s.report("state_namespace", "state_namespace must name one namespace")
	}
	if get(s, "log_level", &c.LogLevel) {
		c.LogLevel = strings.ToLower(c.LogLevel)
		s.oneOf("log_level", c.LogLevel, []string{"trace", "debug", "info", "warn", "error"})
	}
	get(s, "log_json", &c.LogJSON)
	get(s, "stop_unheld", &c.StopUnheld)
	if get(s, "max_waiting", &c.MaxWaiting) && c.MaxWaiting < 1 {
		s.report("max_waiting", "max_waiting: %d must be at least 1", c.MaxWaiting)
	}
	s.duration("start_timeout", time.Second, &c.StartTimeout)
	s.duration("download_timeout", time.Second, &c.DownloadTimeout)
	s.duration("keep_room", 0, &c.KeepRoom)
	c.readRestartDelays(s)

	s.singleBlock("placement", c.readPlacement)
	s.singleBlock("backfill", c.readBackfill)
	s.singleBlock("preemption", c.readPreemption)
	s.singleBlock("moves", c.readMoves)
	s.singleBlock("fair_share", func(s *section) { s.seconds("half_life", time.Second, &c.Sched.HalfLife) })
	s.singleBlock("topology", c.readTopology)
	s.singleBlock("webhook", c.readWebhook)
	s.singleBlock("proxy", c.readProxy)
	s.singleBlock("owners", c.readOwners)
	s.singleBlock("unix_users", c.readUnixUsers)
	s.singleBlock("job_webhook", c.readJobWebhook)
	s.singleBlock("dashboard", c.readDashboard)
	c.readHistory(s)
	s.namedBlocks("job_type", c.readJobType)
	c.readQueues(s)
	s.singleBlock("slurm", c.readSlurm)
	s.refuseUnknown()
}

func (s *section) oneOf(setting, value string, known []string) {
	if !slices.Contains(known, value) {
		s.report(setting, "%s: %q is not one of %s", setting, value, strings.Join(known, ", "))
	}
}

func isHostPort(address string) bool {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}

func (c *Config) readRestartDelays(s *section) {
	s.duration("restart_delay", 0, &c.RestartDelay)
	c.MaxRestartDelay = max(c.MaxRestartDelay, c.RestartDelay)
	s.duration("max_restart_delay", c.RestartDelay, &c.MaxRestartDelay)
}

func (c *Config) readPlacement(s *section) {
	if get(s, "policy", &c.Sched.Policy) {
		if err := placement.CheckPolicy(c.Sched.Policy); err != nil {
			s.report("policy", "%v", err)
		}
	}
	get(s, "seed", &c.Sched.Seed)
}

func (c *Config) readBackfill(s *section) {
	get(s, "enabled", &c.Sched.Backfill)
	s.seconds("reservation_wait", 0, &c.Sched.ReservationWait)
}

func (c *Config) readPreemption(s *section) {
	get(s, "enabled", &c.Sched.Preemption)
	s.seconds("min_run_time", 0, &c.Sched.MinRunTime)
	s.duration("grace", 0, &c.PreemptGrace)
	s.duration("max_grace", 0, &c.MaxGrace)
	if get(s, "signal", &c.PreemptSignal) && c.PreemptSignal != "" {
		c.PreemptSignal = "SIG" + strings.TrimPrefix(strings.ToUpper(c.PreemptSignal), "SIG")
		s.oneOf("signal", c.PreemptSignal,
			[]string{"SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGTERM", "SIGCONT", "SIGWINCH"})
	}
}

func (c *Config) readWebhook(s *section) {
	get(s, "url", &c.Webhook.URL)
	// The URL may hold a secret, so the error doesn't repeat it.
	if u, err := url.Parse(c.Webhook.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		s.report("url", "a webhook needs a url that starts with http:// or https:// and a host")
	}
	s.duration("timeout", time.Millisecond, &c.Webhook.Timeout)
	if get(s, "retries", &c.Webhook.Retries) && c.Webhook.Retries < 0 {
		s.report("retries", "retries: %d must not be negative", c.Webhook.Retries)
	}
}

func (c *Config) readJobType(name string, s *section) {
	if _, taken := c.Throughputs[name]; taken || name == "" {
		s.report("", "job type %q needs a name of its own", name)
	}
	var speeds map[string]float64
	if !get(s, "throughput", &speeds) && s.has("throughput") {
		return
	}
	runsSomewhere := false
	for model, speed := range speeds {
		if speed < 0 || math.IsInf(speed, 0) {
			s.report("throughput", "job type %q: the throughput %g on %q must be 0 or more", name, speed, model)
		}
		runsSomewhere = runsSomewhere || speed > 0
	}
	if !runsSomewhere {
		s.report("throughput", "job type %q needs a throughput above 0 on some model, as in throughput = { H100 = 3 }", name)
	}
	if c.Throughputs == nil {
		c.Throughputs = map[string]map[string]float64{}
	}
	c.Throughputs[name] = speeds
}
