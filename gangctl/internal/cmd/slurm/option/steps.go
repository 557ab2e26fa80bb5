package option

import (
	"slices"
	"strings"

	"caravan/gangctl/internal/member/jobstep/layout"
)

// StepChoices are the values of the options that only steps follow.
type StepChoices struct {
	Distribution layout.Distribution
	Binding      layout.Binding
	// PMI says that the tasks get a server for MPI's process management interface.
	PMI bool
}

// StepChoices reads --distribution, --gpu-bind and --mpi. sbatch and salloc call it too, to refuse at once what their
// steps would refuse.
func (o *Options) StepChoices() (c StepChoices, err error) {
	if c.Distribution, err = layout.ParseDistribution(o.Distribution); err != nil {
		return c, o.Errorf("distribution", "Invalid --distribution specification: %w", err)
	}
	if c.Binding, err = layout.ParseBinding(o.GPUBind); err != nil {
		return c, o.Errorf("gpu-bind", "Invalid --gpu-bind argument: %w", err)
	}
	mpi := strings.ToLower(o.MPI)
	c.PMI = mpi != "none"
	switch {
	case strings.HasPrefix(mpi, "pmix"):
		return c, o.Errorf("mpi", "PMIx is not supported: start an Open MPI program with mpirun, which spans the job")
	case !slices.Contains([]string{"", "none", "pmi", "pmi1", "pmi2"}, mpi):
		return c, o.Errorf("mpi", "Invalid MPI type: write pmi2 or none")
	}
	return c, nil
}
