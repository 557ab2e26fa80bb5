package jobspec

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strconv"

	"github.com/hashicorp/nomad/api"
)

// DerivedID names a derived job. That runs one independent member of its parent, or the whole of a launch.
type DerivedID struct {
	Parent Key
	// Group and Number name the member. The derived job of a launch has launchGroup and 0.
	Group  string
	Number int
	// Tag tells runs, and versions of a service, apart.
	Tag string
}

const launchGroup = "gang"

var derivedIDPattern = regexp.MustCompile(`(?s)^(.+)/([^/]+)-(0|[1-9][0-9]{0,5})-([0-9a-f]{6})$`)

// Key returns the derived job's key in Nomad. The group's name is escaped, since it may have slashes and
// spaces.
func (p DerivedID) Key() Key {
	return Key{p.Parent.Namespace, fmt.Sprintf("%s/%s-%d-%s", p.Parent.ID, url.PathEscape(p.Group), p.Number, p.Tag)}
}

// ParseDerivedID is the inverse of DerivedID.Key. It goes by the ID alone, which any job could have by chance.
func ParseDerivedID(key Key) (DerivedID, bool) {
	match := derivedIDPattern.FindStringSubmatch(key.ID)
	if match == nil {
		return DerivedID{}, false
	}
	number, _ := strconv.Atoi(match[3]) // The pattern allows only digits.
	group, err := url.PathUnescape(match[2])
	return DerivedID{Parent: Key{key.Namespace, match[1]}, Group: group, Number: number, Tag: match[4]}, err == nil
}

// Derived reports whether the job's meta says that it is derived from another.
func (s *Spec) Derived() bool { return s.Source.Meta[ParentMeta] != "" }

// DerivedGroup stands for the derived jobs of one group, which differ only in their numbers.
type DerivedGroup struct {
	// DerivedID names the derived job with the number 0.
	DerivedID
	Count int
	// FirstRank is the rank of that job among all of the parent's.
	FirstRank int
	// Update and Migrate are the group's blocks, or nil.
	Update  *api.UpdateStrategy
	Migrate *api.MigrateStrategy
	// Revision is a fingerprint of what one of a service's replicas runs. RestartFingerprint is the same
	// without what can be changed in place.
	Revision, RestartFingerprint string
	// MovedTags has, by their numbers, the tags of the replicas that have been moved.
	MovedTags map[int]string
}

// TagOf returns the tag of the derived job that runs one member of the group.
func (g DerivedGroup) TagOf(number int) string { return cmp.Or(g.MovedTags[number], g.Tag) }

// DerivedGroups returns the derived jobs that an Independent job or a Launch runs as, in the run with a token.
// A group's tag stays the same while only counts and other groups change.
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
			Revision: group.revision, RestartFingerprint: s.restartFingerprints[group.Name],
		})
		first += group.Count
	}
	return groups
}

// DerivedTag returns the tag of the derived jobs whose group has a fingerprint, in the run with a token.
func DerivedTag(token, fingerprint string) string {
	return fmt.Sprintf("%.3x", sha256.Sum256([]byte(token+fingerprint)))
}

// setRevisions works out the two fingerprints of each group of an independent service.
func (s *Spec) setRevisions() {
	s.restartFingerprints = map[string]string{}
	for i := range s.Groups {
		raw, _ := s.derive(DerivedID{Group: s.Groups[i].Name}, position{}, false) // Raw has been decoded before.
		s.Groups[i].revision, s.restartFingerprints[s.Groups[i].Name] = fingerprint(raw), restartFingerprint(raw)
	}
}

// checkIndependent adds the problems of a job with gang_mode = "independent".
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
