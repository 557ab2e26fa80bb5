package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhichNamesOfTokensAreOwners(t *testing.T) {
	for settings, want := range map[string][]bool{"": {true, true}, `shared_names = ["ci-*"]`: {true, false}, `from = "accessor"`: {false, false}} {
		c, err := Parse("c.hcl", []byte("owners {\n"+settings+"\n}"))
		require.NoError(t, err)
		assert.Equal(t, want, []bool{c.Owners.UsesName("alice"), c.Owners.UsesName("ci-7")}, settings)
	}
	_, err := Parse("c.hcl", []byte("owners {\nfrom = \"login\"\nshared_names = [\"ci-[\"]\n}"))
	require.ErrorContains(t, err, `c.hcl:2: from: "login" is neither`)
	require.ErrorContains(t, err, `c.hcl:3: shared_names: "ci-[" is not a name`)
}
