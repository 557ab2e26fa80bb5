package meter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/device/internal/host"
	"caravan/internal/names"
)

// Simulator feeds a meter with what tasks say of their use of simulated GPUs.
type Simulator struct {
	Meter *Meter
	Log   hclog.Logger

	// refused has the tasks whose value was of no use at the last sample.
	refused map[string]bool
}

// Sample takes, for each task, the word of the process that has started last.
func (s *Simulator) Sample(uuids []string, claims []host.Claim, now time.Time) {
	slices.SortFunc(claims, func(a, b host.Claim) int { return slices.Compare(a.Started[:], b.Started[:]) })
	refused := map[string]bool{}
	for _, uuid := range uuids {
		values := map[string]string{}
		for _, claim := range claims {
			if claim.Books(uuid) {
				values[claim.Task] = claim.Value
			}
		}
		use := sample{tasks: map[string]float64{}, simulated: true}
		for task, value := range values {
			percent, err := strconv.ParseFloat(strings.TrimSuffix(value, "%"), 64)
			if err == nil && percent >= 0 && percent <= 100 {
				use.tasks[task] = percent
				continue
			}
			if !s.refused[task] && !refused[task] {
				s.Log.Warn("a task's use is unknown, since its "+names.EnvSimulatedUse+" is no number from 0 to 100", "task", task, "value", fmt.Sprintf("%.40q", value))
			}
			refused[task] = true
		}
		s.Meter.add(uuid, now, use)
	}
	s.refused = refused
}
