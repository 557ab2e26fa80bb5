package jobfile

import (
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheHoldGoesIntoTheJobsBlock(t *testing.T) {
	const before, after = "variable \"job\" {\r\n}\r\njob \"é\" {\r\n  x = <<E\r\n}\r\nE\r\n  /* } */ ", "} # }\r\nlocals {}"
	source, ok := completeHCL(before+after, true, "team")
	require.True(t, ok)
	assert.Equal(t, before+"\n  namespace = \"team\"\n"+holdBlock+after, source)
	_, problems := hclsyntax.ParseConfig([]byte(source), "", hcl.InitialPos)
	assert.Empty(t, problems)

	const whole = "job \"a\" {\n  namespace = var.where\n}\n"
	source, _ = completeHCL(whole, false, "team")
	assert.Equal(t, whole, source)
	for _, text := range []string{`job "a" {}`, "job {", "locals {\n}"} {
		_, ok := completeHCL(text, true, "default")
		assert.False(t, ok, text)
	}
}
