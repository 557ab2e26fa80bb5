package jobspec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/gate"
)

// Kind is how a held job runs.
type Kind int

// The kinds.
const (
	// Gang is admitted under its own ID.
	Gang Kind = iota
	// Independent members each run as a derived job.
	Independent
	// Launch is a child of a periodic or parameterized job. Nomad lets nobody register such a child again, so
	// it runs as a derived job.
	Launch
	// Launcher is a periodic or parameterized job, which itself never runs.
	Launcher
)

// MaxIndependent is the most members that a job may have with gang_mode = "independent".
const MaxIndependent = 50000

// Spec is what a held job asks for. It is immutable.
type Spec struct {
	// Source is the held job, and Raw its JSON.
	Source *api.Job
	Raw    []byte
	// Fingerprint is equal for two submissions of the same jobspec.
	Fingerprint string
	// Code is equal for two jobspecs that run the same commands, however many times and wherever.
	Code    string
	Kind    Kind
	Options Options
	Groups  []Group
	// Slurm is nil unless the job, or the one that it is derived from, comes from Slurm's commands.
	Slurm *slurmjob.Job
	// Problem is set if the job is invalid. It gives each cause with its fix.
	Problem error
	// restartFingerprints has DerivedGroup.RestartFingerprint by the name of the group.
	restartFingerprints map[string]string
}

// problems collects what is wrong with a job.
type problems []string

func (p *problems) add(format string, args ...any) { *p = append(*p, fmt.Sprintf(format, args...)) }

func (p problems) err() error {
	const shown = 10
	switch {
	case len(p) == 0:
		return nil
	case len(p) > shown:
		return fmt.Errorf("%s; and %d more", strings.Join(p[:shown], "; "), len(p)-shown)
	}
	return errors.New(strings.Join(p, "; "))
}

func parseSpec(raw []byte, source *api.Job) *Spec {
	var found problems
	spec := &Spec{Source: source, Raw: raw, Fingerprint: fingerprint(raw), Code: codeFingerprint(source)}
	spec.Options = parseJobOptions(source, &found)
	for _, group := range source.TaskGroups {
		spec.Groups = append(spec.Groups, parseGroup(group, &found))
	}
	switch {
	case source.Periodic != nil, source.ParameterizedJob != nil && !source.Dispatched:
		spec.Kind = Launcher
	case spec.Options.Independent:
		spec.Kind = Independent
	case valueOr(source.ParentID, "") != "":
		spec.Kind = Launch
	}
	spec.readSlurm(&found)
	spec.check(&found)
	if spec.Options.Independent {
		spec.checkIndependent(&found)
	}
	spec.checkArray(&found)
	spec.checkReuse(&found)
	spec.checkAfterMembers(&found)
	spec.checkStart(&found)
	spec.checkNames(&found)
	spec.Problem = found.err()
	if spec.Problem == nil && spec.Kind == Independent && spec.Service() {
		spec.setRevisions()
	}
	return spec
}

func (s *Spec) check(found *problems) {
	if kind := valueOr(s.Source.Type, api.JobTypeService); kind != api.JobTypeBatch && kind != api.JobTypeService {
		found.add(`a %s job can't be a gang: set type to "batch" or "service", or remove the hold`, kind)
	}
	if s.Options.NoHold {
		found.add(`the job has the hold, and gang_hold = "false": remove one, or submit it with nomad job run`)
	}
	if s.Source.Multiregion != nil {
		found.add("a multiregion job can't be a gang: submit one job to each region")
	}
	limit := gate.MaxMembers
	if s.Options.Independent {
		limit = MaxIndependent
	}
	if s.Size() > limit {
		found.add("the job has %d members, and the limit is %d: split it", s.Size(), limit)
	}
	if name := s.Options.Success; name != "" {
		if i := s.GroupIndex(name); i < 0 || s.Groups[i].Count == 0 {
			found.add(`gang_success is %q, which is no group with members: name one, or write "all"`, name)
		}
	}
	for _, group := range s.Groups {
		if groupHasHold(group.Source) {
			found.add("group %q has the hold: move that constraint up to the job", group.Name)
		}
	}
}

var routeSuffix = regexp.MustCompile(`^\.\.?$|/(evaluate|allocations|evaluations|periodic/force|plan|summary|dispatch|dispatch/payload|` +
	`versions|revert|deployments?|stable|scale|services|submission|actions?|tag)$`)

// IDClashesWithRoute reports whether Nomad's API would take the end of a job's ID for a route. It can then
// neither serve the job nor stop it.
func IDClashesWithRoute(id string) bool { return routeSuffix.MatchString(id) }

func (s *Spec) checkNames(found *problems) {
	if id := valueOr(s.Source.ID, ""); IDClashesWithRoute(id) {
		found.add("Nomad's API takes the end of the job ID %q for a route: rename the job", id)
	}
	if !s.Options.Independent && s.Size() > gate.MaxSealedMembers && !s.gatesHaveVariables() {
		found.add(`a gang of more than %d members needs a job ID and group names that fit the path of a Nomad variable: `+
			`use only letters, digits, "-", "_" and "~", and at most 60 of them in all`, gate.MaxSealedMembers)
	}
}

// Size returns the most members that the job can have.
func (s *Spec) Size() int {
	size := 0
	for _, group := range s.Groups {
		size += group.Count
	}
	return size
}

// GroupIndex finds a group by name, or returns -1.
func (s *Spec) GroupIndex(name string) int {
	return slices.IndexFunc(s.Groups, func(g Group) bool { return g.Name == name })
}

// Service reports whether the job is a service, which is meant to run for ever.
func (s *Spec) Service() bool {
	return valueOr(s.Source.Type, api.JobTypeService) == api.JobTypeService
}

// Solo reports whether the job needs no gate: it has one member, run by our driver alone.
func (s *Spec) Solo() bool {
	if len(s.Groups) != 1 || s.Groups[0].Count != 1 || s.Options.Framework != "" {
		return false
	}
	return s.Groups[0].usesOnlyOurDriver()
}
