package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/sched"
)

func parseIdle(settings string) (*Config, error) {
	return Parse("f.hcl", []byte("queue \"lab\" {\nidle {\n"+settings+"\n}\nqueue \"vision\" {}\n}\nqueue \"other\" {}"))
}

func TestIdleBlock(t *testing.T) {
	for settings, want := range map[string]sched.IdlePolicy{
		`after = "30m"`: {Below: 5, After: 1800, Action: sched.IdleWarn, Grace: 1800, MaxRequeues: 3},
		"after = \"1h\"\nbelow = 2.5\naction = \"requeue\"\ngrace = \"1m\"\nonly_while_others_wait = true\nservices = true\nmax_requeues = 1": {
			Below: 2.5, After: 3600, Action: sched.IdleRequeue, Grace: 60, OnlyWhileOthersWait: true, Services: true, MaxRequeues: 1,
		},
	} {
		c, err := parseIdle(settings)
		require.NoError(t, err)
		assert.Equal(t, &want, c.Sched.IdlePolicyOf("vision"))
		assert.Nil(t, c.Sched.IdlePolicyOf("other"))
	}
}

func TestBadIdleBlocks(t *testing.T) {
	const after = "\nafter = \"1m\""
	for settings, want := range map[string]string{
		"":                                      `f.hcl:2: an idle block needs the time after which it warns, such as after = "30m"`,
		`after = "0s"`:                          `f.hcl:3: after: "0s" must be at least 1s`,
		"below = 0" + after:                     `f.hcl:3: below: 0 is not a percentage from 0.1 to 100`,
		"below = 101" + after:                   `f.hcl:3: below: 101 is not a percentage from 0.1 to 100`,
		`action = "kill"` + after:               `f.hcl:3: action: "kill" is not one of warn, requeue, stop`,
		"only_while_others_wait = true" + after: `f.hcl:3: only_while_others_wait has no effect unless action is "requeue" or "stop"`,
		"max_requeues = 2\naction = \"stop\"" + after:    `f.hcl:3: max_requeues has no effect unless action is "requeue"`,
		"max_requeues = 0\naction = \"requeue\"" + after: `f.hcl:3: max_requeues: 0 must be at least 1; for none, set action = "stop"`,
	} {
		_, err := parseIdle(settings)
		assert.EqualError(t, err, want)
	}
}
