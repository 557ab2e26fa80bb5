package request

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/jobspec"
)

var dependencyKeys = map[string]string{
	"after": "gang_after_start", "afterany": "gang_after_any", "afterok": "gang_after_success",
	"afternotok": "gang_after_unsuccessful", "aftercorr": "gang_after_member",
}

func (r *Request) findDependencies(ctx context.Context) error {
	d := r.options.Dependency
	r.dependencies = map[string]string{}
	for _, condition := range d.Conditions {
		if err := r.addDependency(ctx, condition); err != nil {
			return refusal{"Job dependency problem", r.options.Errorf("dependency", "%w", err)}
		}
	}
	if d.Singleton {
		r.dependencies[jobspec.SingletonKey] = "true"
	}
	if d.Any && r.dependencies[dependencyKeys["aftercorr"]] != "" {
		return r.options.Errorf("dependency", "aftercorr is not supported with ?")
	}
	if d.Any {
		r.dependencies["gang_after_mode"] = "any"
	}
	return nil
}

func (r *Request) addDependency(ctx context.Context, c option.Condition) error {
	job, index, err := Find(ctx, r.Client, c.Job)
	if err != nil {
		return err
	}
	id := job.ID
	switch c.Index = max(c.Index, index); {
	case c.Kind == "aftercorr" && c.Index >= 0:
		return errors.New("aftercorr takes a whole array")
	case c.Kind == "aftercorr" && r.options.Array == nil:
		c.Kind = "afterok"
	}
	if c.Index >= 0 {
		id = jobspec.TaskID(id, c.Index)
	}
	if c.Minutes > 0 {
		id += fmt.Sprintf("+%d", c.Minutes)
	}
	key := dependencyKeys[c.Kind]
	r.dependencies[key] = strings.TrimPrefix(r.dependencies[key]+","+id, ",")
	return nil
}
