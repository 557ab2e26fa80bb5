package jobspec

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/gate"
)

// parentMeta is in the meta of each derived job.
const parentMeta = "caravan_parent"

// DerivedID names a derived job: one independent member, or all of a launch.
type DerivedID struct {
	Parent Key
	// Group and Number are the member's. A launch's part has launchGroup and 0.
	Group  string
	Number int
	// Tag tells runs, and versions of a service, apart.
	Tag string
}

const launchGroup = "gang"

var partID = regexp.MustCompile(`(?s)^(.+)/([^/]+)-(0|[1-9][0-9]{0,5})-([0-9a-f]{6})$`)

// Key is the derived job's. The group's name is escaped, since it may have slashes and spaces.
func (p DerivedID) Key() Key {
	return Key{p.Parent.Namespace, fmt.Sprintf("%s/%s-%d-%s", p.Parent.ID, url.PathEscape(p.Group), p.Number, p.Tag)}
}

// ParseDerivedID is the inverse of Part.Key. It goes by the ID alone.
func ParseDerivedID(key Key) (DerivedID, bool) {
	match := partID.FindStringSubmatch(key.ID)
	if match == nil {
		return DerivedID{}, false
	}
	number, _ := strconv.Atoi(match[3]) // The pattern allows only digits.
	group, err := url.PathUnescape(match[2])
	return DerivedID{Parent: Key{key.Namespace, match[1]}, Group: group, Number: number, Tag: match[4]}, err == nil
}

// Derived reports whether the job says that it is a part of another.
func (s *Spec) Derived() bool { return s.Source.Meta[parentMeta] != "" }

// DerivedGroup is a run of parts that differ only in their numbers.
type DerivedGroup struct {
	// Part is the one with the number 0.
	DerivedID
	Count int
	// FirstRank is the rank of that part among all the job's.
	FirstRank int
	// Update and Migrate are the group's blocks, or nil.
	Update  *api.UpdateStrategy
	Migrate *api.MigrateStrategy
	// Revision is a fingerprint of what one of a service's replicas runs. RestartFingerprint leaves out of that
	// what can be changed in place.
	Revision, RestartFingerprint string
}

// DerivedGroups returns what an Independent job or a Launch runs as, in a run with a token. A group's
// tag stays the same while nothing but counts and other groups change.
func (s *Spec) DerivedGroups(token string) []DerivedGroup {
	key := Key{valueOr(s.Source.Namespace, api.DefaultNamespace), valueOr(s.Source.ID, "")}
	if s.Kind == Launch {
		return []DerivedGroup{{DerivedID: DerivedID{Parent: key, Group: launchGroup, Tag: DerivedTag(token, "")}, Count: 1}}
	}
	var groups []DerivedGroup
	first := 0
	for _, group := range s.Groups {
		groups = append(groups, DerivedGroup{
			DerivedID: DerivedID{Parent: key, Group: group.Name, Tag: DerivedTag(token, group.revision)},
			Count:     group.Count, FirstRank: first, Update: group.Source.Update, Migrate: group.Source.Migrate,
			Revision: group.revision, RestartFingerprint: s.essences[group.Name],
		})
		first += group.Count
	}
	return groups
}

// DerivedTag is that of the parts which run what has a fingerprint, in the run with a token.
func DerivedTag(token, fingerprint string) string {
	return fmt.Sprintf("%.3x", sha256.Sum256([]byte(token+fingerprint)))
}

func (s *Spec) setRevisions() {
	s.essences = map[string]string{}
	for i := range s.Groups {
		raw, _ := s.derive(DerivedID{Group: s.Groups[i].Name}, 0, 0, false) // Raw has been decoded before.
		s.Groups[i].revision, s.essences[s.Groups[i].Name] = fingerprint(raw), essence(raw)
	}
}

// Derive returns the JSON of a part, which is a held job like any other.
func (s *Spec) Derive(part DerivedID, rank int) ([]byte, error) {
	return s.derive(part, rank, s.Size(), true)
}

// DeriveAgain returns the JSON of a part that exists, with the rank and the size that it was made with.
func (s *Spec) DeriveAgain(part DerivedID, was *Spec) ([]byte, error) {
	if was.Size() != 1 || len(was.Groups[0].Source.Tasks) == 0 {
		return nil, fmt.Errorf("derive job %s again: somebody has changed it", part.Key())
	}
	env := was.Groups[0].Source.Tasks[0].Env
	rank, errRank := strconv.Atoi(env[gate.EnvIndex])
	size, errSize := strconv.Atoi(env[gate.EnvCount])
	if err := errors.Join(errRank, errSize); err != nil {
		return nil, fmt.Errorf("derive job %s again: %w", part.Key(), err)
	}
	// A replica that the first release made has no index filled in, and would restart for one.
	unfilled, err := s.derive(part, rank, size, false)
	if err != nil {
		return nil, err
	}
	filled, err := s.derive(part, rank, size, true)
	if running := essence(was.Raw); essence(filled) != running && essence(unfilled) == running {
		return unfilled, nil
	}
	return filled, err
}

// derive makes a revision, which is the same for all of a group's members, if size is 0 and fillIndex false.
func (s *Spec) derive(part DerivedID, rank, size int, fillIndex bool) ([]byte, error) {
	return rewrite(s.Raw, func(job object) error {
		for _, field := range slices.Concat(serverFields(), []string{"ParentID", "ParameterizedJob", "Dispatched", "DispatchIdempotencyToken", "Payload"}) {
			delete(job, field)
		}
		job["ID"] = part.Key().ID
		meta := editor{target: job, log: new([]edit)}.child("Meta").target
		meta[parentMeta] = cmp.Or(part.Parent.ID, "-")
		for _, option := range AllOptions() {
			if option.parentOnly {
				delete(meta, option.Key)
			}
		}
		s.carryPayload(job)
		s.carryParentID(job)
		if s.Kind == Launch {
			return nil
		}
		group := named(job["TaskGroups"], part.Group)
		if group == nil {
			return fmt.Errorf("derive a job: there is no group %q", part.Group)
		}
		job["TaskGroups"] = []any{group}
		if fillIndex {
			fill([]any{meta, group}, "NOMAD_ALLOC_INDEX", strconv.Itoa(part.Number))
		}
		// The parent paces a drain, also in the moments in which a running replica is held.
		if size > 0 && s.Service() {
			editor{target: group, log: new([]edit)}.child("Migrate").set("MaxParallel", 0)
		}
		narrowToMember(editor{target: group, log: new([]edit)}, part.Number, rank, size)
		return nil
	})
}

// carryPayload writes a dispatch's payload by templates, since Nomad lets only a dispatched job have one.
func (s *Spec) carryPayload(job object) {
	if len(s.Source.Payload) == 0 {
		return
	}
	for _, group := range objects(job["TaskGroups"]) {
		for _, task := range objects(group["Tasks"]) {
			if file, _ := follow(task, []string{"DispatchPayload"})["File"].(string); file != "" {
				task["Templates"] = append(list(task["Templates"]), object{
					"EmbeddedTmpl": fmt.Sprintf("{{ base64Decode %q }}", base64.StdEncoding.EncodeToString(s.Source.Payload)),
					"DestPath":     "local/" + file, "ChangeMode": "noop", "Once": rendersOnce(task),
				})
			}
		}
	}
}

// carryParentID gives a launch's tasks the variable that Nomad gives only to its own launches.
func (s *Spec) carryParentID(job object) {
	parent := valueOr(s.Source.ParentID, "")
	if parent == "" {
		return
	}
	fill([]any{job["Meta"], job["TaskGroups"]}, "NOMAD_JOB_PARENT_ID", parent)
	for _, group := range objects(job["TaskGroups"]) {
		for _, task := range objects(group["Tasks"]) {
			editor{target: task, log: new([]edit)}.child("Env").set("NOMAD_JOB_PARENT_ID", parent)
		}
	}
}

// fill writes a text where Nomad would interpolate a variable that has another value in a derived job.
// A template's own text isn't interpolated.
func fill(value any, variable, text string) any {
	switch v := value.(type) {
	case string:
		return strings.ReplaceAll(v, "${"+variable+"}", text)
	case []any:
		for i := range v {
			v[i] = fill(v[i], variable, text)
		}
	case object:
		for key := range v {
			if key != "EmbeddedTmpl" {
				v[key] = fill(v[key], variable, text)
			}
		}
	}
	return value
}

func narrowToMember(group editor, number, rank, size int) {
	group.set("Count", 1)
	group.clear("Scaling")
	if group.target["Update"] != nil {
		// The part's deployment only judges health. The controller does the rest of an update.
		for field, value := range (object{"Canary": 0, "AutoPromote": false, "AutoRevert": false}) {
			group.at("Update").set(field, value)
		}
	}
	for _, task := range objects(group.target["Tasks"]) {
		delete(task, "ScalingPolicies")
		env := editor{target: task, log: group.log}.child("Env")
		for key, value := range map[string]int{
			gate.EnvIndex: rank, gate.EnvGangRank: rank, gate.EnvCount: size, gate.EnvGangSize: size, "NOMAD_ALLOC_INDEX": number,
		} {
			env.set(key, strconv.Itoa(value))
		}
	}
}

func (s *Spec) checkIndependent(found *problems) {
	o := &s.Options
	together := o.Success != "" || o.InOrder || o.Grow || o.Scheduling.Topology.Required != ""
	for _, group := range s.Groups {
		together = together || group.Min > 0 || group.Topology.Required != ""
		if u := group.Source.Update; u != nil && valueOr(u.Canary, 0) > 0 && !valueOr(u.AutoPromote, false) {
			found.add("group %q has canaries, which nobody could promote: set auto_promote = true, or canary = 0", group.Name)
		}
		for _, volume := range group.Source.Volumes {
			if volume.PerAlloc {
				found.add("group %q has a per_alloc volume, and every independent member would get the first: use one volume", group.Name)
			}
		}
	}
	if together {
		found.add("gang_success, gang_startup, gang_grow, gang_min and gang_topology_required are about members that start " +
			`together: remove them, or gang_mode = "independent"`)
	}
}

// DisableDeployments returns the JSON of an independent service with Nomad's deployments turned off. The job
// stays unplaceable, and its deployment, which would never end, no longer blocks "nomad job scale".
func (s *Spec) DisableDeployments() ([]byte, error) {
	at := slices.IndexFunc(s.Source.Constraints, isHold)
	if at < 0 {
		return nil, errors.New("park a job: it has no hold")
	}
	return nextVersion(s.Raw, func(job object) error {
		mark := &Mark{Hold: follow(job, []string{"Constraints", strconv.Itoa(at)})}
		for i, group := range s.Groups {
			e := editor{target: job, log: &mark.Edits}.at("TaskGroups", group.Name)
			e.insert("Constraints", 0, constraint(HoldAttribute, "is_set", ""))
			e.set("Update", noDeployments())
			mark.Groups = append(mark.Groups, MarkedGroup{Name: group.Name, SpecIndex: i, Count: group.Count, Asked: group.Count})
		}
		return setMark(job, at, mark)
	})
}
