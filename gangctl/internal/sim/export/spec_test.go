package export

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/sim/trace"
)

func TestAWalltimeIsReadAsTheControllerReadsIt(t *testing.T) {
	for text, want := range map[string]float64{"90m": 5400, "2d": 172800, "02:00:00": 7200, "soon": 0} {
		var job trace.Job
		addJobspecFields(&job, attempt{}, []*api.Job{{Version: new(uint64), Meta: map[string]string{"gang_walltime": text}}}, nil)
		assert.Equal(t, want, job.Walltime, text)
	}
}
