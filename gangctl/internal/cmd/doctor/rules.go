package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// checkRules looks for settings under which Nomad refuses the controller's registrations. What the
// token may not read, checkToken has reported.
func (e *exam) checkRules(ctx context.Context) {
	const check = "rules"
	var barring []string
	for _, namespace := range e.namespaces(ctx) {
		if limits := namespace.Capabilities; limits != nil && (slices.Contains(limits.DisabledTaskDrivers, names.Driver) ||
			len(limits.EnabledTaskDrivers) > 0 && !slices.Contains(limits.EnabledTaskDrivers, names.Driver)) {
			barring = append(barring, namespace.Name)
		}
	}
	if len(barring) > 0 {
		e.add(levelWarning, check, fmt.Sprintf("No held job can start in namespace %s, which forbids the driver %q. The gate needs it, whichever driver the tasks have.", some(barring), names.Driver),
			fmt.Sprintf(`If held jobs are to run there, add %q to enabled_task_drivers and take it out of disabled_task_drivers, with "nomad namespace apply".`, names.Driver))
	}
	var answer api.SchedulerConfigurationResponse
	if get(ctx, e.nomad, "", "/v1/operator/scheduler/configuration", &answer) != nil || answer.SchedulerConfig == nil {
		return
	}
	if answer.SchedulerConfig.RejectJobRegistration {
		e.add(levelError, check, "reject_job_registration is on, so no gang starts or restarts unless the controller has a management token.",
			`When the cluster is to take work again, run "nomad operator scheduler set-config -reject-job-registration=false".`)
	}
	e.otherwise(check, "Nomad takes registrations, and no namespace forbids the driver.")
}
