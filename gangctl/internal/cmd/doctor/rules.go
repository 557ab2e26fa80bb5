package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// checkRules looks for settings under which Nomad refuses the controller's registrations. It skips
// what the token may not read, which checkToken has reported.
func (e *checker) checkRules(ctx context.Context) {
	const check = "rules"
	var forbidding []string
	for _, namespace := range e.namespaces(ctx) {
		if !allowsDriver(namespace, names.Driver) {
			forbidding = append(forbidding, namespace.Name)
		}
	}
	if len(forbidding) > 0 {
		e.add(levelWarning, check, fmt.Sprintf("No Caravan job can start in namespace %s, which forbids the driver %q. The gate needs it, whichever driver the tasks have.", joinFirstFew(forbidding), names.Driver),
			fmt.Sprintf(`If Caravan jobs are to run there, add %q to enabled_task_drivers and take it out of disabled_task_drivers, with "nomad namespace apply".`, names.Driver))
	}
	var answer api.SchedulerConfigurationResponse
	if get(ctx, e.nomad, "", "/v1/operator/scheduler/configuration", &answer) != nil || answer.SchedulerConfig == nil {
		return
	}
	if answer.SchedulerConfig.RejectJobRegistration {
		e.add(levelError, check, "reject_job_registration is on, so no gang starts or restarts unless the controller has a management token.",
			`When the cluster is to take work again, run "nomad operator scheduler set-config -reject-job-registration=false".`)
	}
	e.passUnlessFound(check, "Nomad takes registrations, and no namespace forbids the driver.")
}

func allowsDriver(namespace *api.Namespace, driver string) bool {
	limits := namespace.Capabilities
	return limits == nil || !slices.Contains(limits.DisabledTaskDrivers, driver) &&
		(len(limits.EnabledTaskDrivers) == 0 || slices.Contains(limits.EnabledTaskDrivers, driver))
}
