package jobspec

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParseTaskID(t *testing.T) {
	array, index, ok := ParseTaskID(TaskID("a[1]", 17))
	assert.Equal(t, []any{"a[1]", 17, true}, []any{array, index, ok})
	for _, id := range []string{"a", "[4]", "a[]", "a[-1]", "a[4", "a[4]b", "a[1000000000]"} {
		_, _, ok := ParseTaskID(id)
		assert.False(t, ok, id)
	}
}
