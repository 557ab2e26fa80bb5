package config

import (
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/internal/sched"
)

func TestAQueuesPolicyIsRead(t *testing.T) {
	c, err := Parse("c.hcl", []byte(`queue "lab" {
		max_walltime    = "2d"
		cpu_limit       = 1000
		memory_limit    = 2048
		user_fair_share = true
		model "H100" { limit = 4 }
		each_user { gpus = 1.5 }
		user "ci" { running_jobs = 0 }
		queue "short" { default_walltime = "1h" }
		queue "long" { max_walltime = "2d" }
	}`))
	require.NoError(t, err)
	require.Equal(t, sched.QueuePolicy{
		MaxWalltime: 172800, CPULimit: new(int64(1000)), MemoryLimit: new(int64(2048)), UserFairShare: true,
		Models:   []sched.ModelShare{{Name: "H100", Limit: new(4.0)}},
		EachUser: sched.UserLimits{GPUs: new(1.5)}, Users: map[string]sched.UserLimits{"ci": {Running: new(0)}},
	}, c.Sched.Queues[0].QueuePolicy)
	require.Equal(t, sched.Walltimes{Default: 3600, Max: 172800, MaxQueue: "lab"}, c.Sched.Walltimes("short"))
	require.Equal(t, sched.Walltimes{Default: 172800, Max: 172800, MaxQueue: "long"}, c.Sched.Walltimes("long"))
}

func TestABadPolicyIsRefused(t *testing.T) {
	for body, want := range map[string]string{
		"max_walltime = \"1h\"\nqueue \"b\" { default_walltime = \"2h\" }": `c.hcl:3: queue "b": default_walltime 2h is above 1h`,
		"max_walltime = \"1h\"\nqueue \"b\" { max_walltime = \"2h\" }":     `c.hcl:3: queue "b": max_walltime 2h is above 1h`,
		`max_walltime = "0s"`:                                  "must be at least 1s",
		`memory_limit = -1`:                                    "memory_limit -1 must be from 0",
		`cpu_limit = 1.5`:                                      "cpu_limit: ",
		`model "H100" {}`:                                      "needs a limit, or a quota",
		`model "-" { limit = 1 }`:                              "needs a name of its own",
		"model \"A\" {\nquota = 2\nlimit = 1\n}":               "is above its limit 1",
		"model \"A\" { limit = 1 }\nmodel \"a\" { limit = 2 }": "needs a name of its own",
		"model \"A\" { quota = 1 }\nqueue \"b\" {\nmodel \"a\" { quota = 2 }\n}": "add up to 2, above its own quota 1",
		`each_user { waiting_jobs = 0 }`:                                         "must be 1 or more",
		`each_user { gpu = 1 }`:                                                  `the nearest is "gpus"`,
		`each_user {}`:                                                           "limits nothing",
		`user "*" { gpus = 1 }`:                                                  "each_user block",
		"user \"x\" { gpus = 1 }\nuser \"x\" { gpus = 2 }":                       `already has a block for user "x"`,
	} {
		_, err := Parse("c.hcl", []byte("queue \"a\" {\n"+body+"\n}"))
		require.ErrorContains(t, err, want, body)
	}
}
