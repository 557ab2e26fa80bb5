package nomad

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSplitWarnings(t *testing.T) {
	assert.Empty(t, SplitWarnings(""))
	assert.Equal(t, []string{"Nomad says: no list"}, SplitWarnings("no list"))
	assert.Equal(t, []string{"Nomad says: one on two lines", `Nomad says: Group "g" warns: 2 * 3`, "Nomad says: more"},
		SplitWarnings("2 warnings:\n\n* one on\ntwo lines\n* Group \"g\" warns: 2 errors occurred:\n\t* 2 * 3\n\t* more\n\n"))
}
