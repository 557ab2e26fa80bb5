package config

import (
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/sched"
)

func TestEverySetting(t *testing.T) {
	source, err := os.ReadFile("testdata/full.hcl")
	require.NoError(t, err)
	want := &Config{
		Sched: sched.Config{
			Policy: "bestfit", Seed: 7, Levels: []string{"zone", "rack", "row", "host"},
			ReservationWait: 90, MinRunTime: 900, HalfLife: 3600,
			Moves: sched.MoveConfig{MaxPerGang: 2, RestartCost: 30},
			Queues: []sched.Queue{
				{Name: "lab", Quota: 8, Limit: new(12.5), Weight: 2, MaxPriority: 70, Namespaces: []string{"lab-*"}},
				{Name: "vision", Parent: "lab", Quota: 0.5, Weight: 1, DefaultFor: []string{"lab-1"}},
				{Name: "closed", Limit: new(0.0), Weight: 1, Movable: new(true), RoundLength: 600},
			},
		},
		Levels: []Level{{"zone", "${node.datacenter}"}, {"rack", "${meta.rack}"}, {"row", "${attr.a.b-c}"}, {"host", "${node.unique.id}"}},
		Bind:   "127.0.0.1:9000", StateNamespace: "ops", LogLevel: "debug", LogJSON: true, StopUnheld: true, MaxWaiting: 500,
		StartTimeout: time.Minute, DownloadTimeout: 3 * time.Hour, KeepRoom: 30 * time.Second, RestartDelay: time.Second, MaxRestartDelay: time.Hour,
		PreemptSignal: "SIGUSR1", PreemptGrace: 2 * time.Minute, MaxGrace: 20 * time.Minute,
		Webhook:     Webhook{URL: "http://127.0.0.1:1/hook", Timeout: 3 * time.Second},
		JobWebhook:  JobWebhook{URL: "http://127.0.0.1:1/jobs", Key: []byte("0123456789abcdef"), Timeout: 4 * time.Second},
		Throughputs: map[string]map[string]float64{"llm": {"H100": 3, "Tesla T4": 0}},
		Slurm: Slurm{
			ClusterName: "lab", DefaultPartition: "cpu", DefaultMemoryPerCPUMiB: 2048, ShardsPerGPU: 4, ReserveCores: true,
			Partitions: []SlurmPartition{{Name: "gpu", Pool: "h100", Queue: "vision"}, {Name: "cpu", Pool: "cpu"}},
			Accounts:   map[string]string{"cv": "vision"}, GPUTypes: map[string][]string{"ampere": {"A100", "A40"}},
			QOS: map[string]SlurmQOS{"low": {Queue: "closed", Priority: 10, Preemptible: new(false)}},
		},
		Proxy: Proxy{
			Jobs: TakeKeys, Namespaces: []string{"lab-*", "prod"},
			Serving: ProxyServing{
				Bind: "0.0.0.0:4645", CertFile: "proxy.pem", KeyFile: "proxy-key.pem", NomadAddress: "https://nomad.example.com:4646",
				SourceAddresses: []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")},
				MaxConnections:  400, MaxBody: 2 << 20,
			},
		},
	}
	for name, text := range map[string]string{
		"as it is":       string(source),
		"BOM and CRLF":   "\ufeff" + strings.ReplaceAll(string(source), "\n", "\r\n"),
		"CR":             "# A comment.\r" + strings.ReplaceAll(string(source), "\n", "\r"),
		"no last return": strings.TrimSpace(string(source)),
	} {
		got, err := Parse("f.hcl", []byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestAnEmptyFileIsTheDefault(t *testing.T) {
	got, err := Parse("f.hcl", nil)
	require.NoError(t, err)
	assert.Equal(t, Default(), got)
	assert.NoError(t, got.Sched.Validate())
}

func TestExamplesLoad(t *testing.T) {
	_, err := Load("../../../examples/config/controller.hcl")
	require.NoError(t, err)
	config, err := Load("../../../examples/config/controller-queues.hcl")
	require.NoError(t, err)
	for namespace, want := range map[string]string{"vision": "vision", "vision-dev": "vision", "speech": "speech", "prod": "serving", "other": "default"} {
		got, err := config.Sched.QueueFor(namespace, "", 50)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestBadInputNamesTheLineAndTheCause(t *testing.T) {
	for source, want := range map[string]string{
		"\nlog_lvl = 1":                                       `f.hcl:2: unknown setting "log_lvl" (the nearest is "log_level")`,
		"moves { max_per_job = -1 }":                          `f.hcl:1: max_per_job: -1 must not be negative`,
		"queue \"a\" {\nrounds {}\nqueue \"b\" {}\n}":         `f.hcl:1: queue "a": it holds other queues, so it has no jobs to take turns`,
		"premption {}":                                        `f.hcl:1: unknown block "premption" (the nearest is "preemption")`,
		"backfill = true":                                     `f.hcl:1: backfill is a block`,
		"backfill {}\nbackfill {}":                            `f.hcl:2: there is already a backfill block, on line 1`,
		"queue {}":                                            `f.hcl:1: a queue block takes one name`,
		"queue \"a\" {":                                       `f.hcl:1: Unclosed configuration block`,
		"log_level = debug":                                   `f.hcl:1: log_level must be a plain value, with text in quotes`,
		"log_json = \"perhaps\"":                              `f.hcl:1: log_json: a bool is required`,
		"bind = null":                                         `f.hcl:1: bind: `,
		"bind = \"localhost\"":                                `f.hcl:1: bind: "localhost" is not a host and port`,
		"start_timeout = 30":                                  `f.hcl:1: start_timeout: "30" is not a duration`,
		"max_waiting = 0":                                     `f.hcl:1: max_waiting: 0 must be at least 1`,
		"restart_delay = \"-1s\"":                             `f.hcl:1: restart_delay: "-1s" must be at least 0s`,
		"max_restart_delay = \"1s\"":                          `f.hcl:1: max_restart_delay: "1s" must be at least 2s`,
		"placement {\npolicy = \"fgd+\"\n}":                   `f.hcl:2: unknown placement policy "fgd+"`,
		"preemption { signal = \"KILL\" }":                    `f.hcl:1: signal: "SIGKILL" is not one of`,
		"webhook { url = \"ftp://secret\" }":                  `f.hcl:1: a webhook needs a url`,
		"job_type \"a\" { throughput = { H100 = -1 } }":       `the throughput -1 on "H100" must be 0 or more`,
		"job_type \"a\" {}":                                   `needs a throughput above 0`,
		"topology {\nlevel \"host\" {}\n}":                    `f.hcl:2: the level "host" always exists`,
		"topology {\nlevel \"a\" { attribute = \"rack\" }\n}": `f.hcl:2: attribute must be a property of nodes`,
		"queue \"a\" {\n\nweight = -1\n}":                     `f.hcl:3: queue "a": weight -1 must be more than 0`,
		"queue \"a\" {\nquota = 9\nlimit = 8\n}":              `f.hcl:2: queue "a": quota 9 is above its limit 8`,
		"queue \"a\" { quota = 1e300 }":                       `queue "a": quota 1e+300 must be from 0 to`,
		"queue \"a\" { max_priority = 1.5 }":                  `f.hcl:1: max_priority: value must be a whole number`,
		"queue \"a\" {\nqueue \"a\" {}\n}":                    `f.hcl:2: queue "a": each queue needs a name of its own`,
		"queue \"a\" { namespaces = [\"[\"] }":                `"[" is neither a namespace nor a pattern`,
		"queue \"a\" { namespaces = [] }":                     `namespaces is empty`,
		"\xff\xfeb\x00":                                       `f.hcl:1: this is not UTF-8 text`,
		"a = " + strings.Repeat("[", 100000):                  `f.hcl:1: brackets are nested more than 64 deep`,
		"a = " + strings.Repeat("!", 5000):                    `f.hcl:1: the file has more than 2000 operators`,
		`a = "` + strings.Repeat("%{if a}", 5000):             `f.hcl:1: the file has more than 2000 operators`,
		"log_level = 1e99999999":                              `f.hcl:1: a number's exponent`,
		strings.Repeat("#", maxBytes+1):                       `at most 1 MiB`,

		"queue \"a\" {\nquota = 1\nqueue \"b\" { quota = 2 }\n}":                       `f.hcl:2: queue "a": the quotas of its children add up to 2, above its own quota 1`,
		"queue \"a\" { default_for = [\"x\"] }\nqueue \"b\" { default_for = [\"x\"] }": `f.hcl:2: queue "b": namespace "x" already has the default queue "a"`,
	} {
		_, err := Parse("f.hcl", []byte(source))
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	_, err := Parse("f.hcl", []byte("queue \"a\" { weight = 0 }\nnonsense = 1\nlog_level = \"loud\"\n"))
	require.Error(t, err)
	assert.Regexp(t, `^f.hcl:1: .*\nf.hcl:2: .*\nf.hcl:3: .*$`, err.Error())
}

func TestAMissingFileIsNamed(t *testing.T) {
	_, err := Load("testdata/absent.hcl")
	assert.ErrorContains(t, err, "testdata/absent.hcl")
}

// FuzzParse checks that whatever is accepted is fit for the scheduler.
func FuzzParse(f *testing.F) {
	source, err := os.ReadFile("testdata/full.hcl")
	require.NoError(f, err)
	f.Add(source)
	f.Fuzz(func(t *testing.T, source []byte) {
		if config, err := Parse("f.hcl", source); err == nil {
			_, err := sched.New(config.Sched)
			require.NoError(t, err)
		}
	})
}
