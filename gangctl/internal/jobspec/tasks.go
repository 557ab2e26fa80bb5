package jobspec

import (
	"fmt"
	"strconv"
	"strings"

	"caravan/internal/gate"
	"caravan/internal/names"
)

// TaskID is how a dependency names one task of an array, as in "train[4]".
func TaskID(array string, index int) string { return fmt.Sprintf("%s[%d]", array, index) }

// ParseTaskID is the inverse of TaskID.
func ParseTaskID(id string) (array string, index int, ok bool) {
	rest, closed := strings.CutSuffix(id, "]")
	open := strings.LastIndex(rest, "[")
	if !closed || open < 1 {
		return "", 0, false
	}
	index, err := parseIndex(rest[open+1:])
	return rest[:open], index, err == nil
}

// LaterTask is a task that a derived job is admitted for in place of the one that it was made for.
type LaterTask struct{ Index, AllocIndex int }

// TaskAt returns an array's task with a rank, which is in the group of a derived job.
func (s *Spec) TaskAt(group DerivedGroup, rank int) LaterTask {
	id := group.DerivedID
	id.Number = rank - group.FirstRank
	at := s.positionOf(id, rank)
	return LaterTask{Index: at.index, AllocIndex: at.allocIndex}
}

// Env returns the variables that tell a task from the others of its array.
func (t LaterTask) Env() map[string]string {
	index := strconv.Itoa(t.Index)
	return map[string]string{gate.EnvIndex: index, gate.EnvGangRank: index, "NOMAD_ALLOC_INDEX": strconv.Itoa(t.AllocIndex)}
}

// checkReuse adds the problems of gang_reuse_members.
func (s *Spec) checkReuse(found *problems) {
	if !s.Options.ReuseMembers {
		return
	}
	if (!s.Options.Independent || s.Service()) && !s.Derived() {
		found.add(`%s is for arrays: remove it, or make the job a batch job with gang_mode = "independent"`, ReuseMembersKey)
	}
	if s.Options.Framework != "" {
		found.add("%s doesn't go with gang_framework, whose rendezvous is for one task: remove one", ReuseMembersKey)
	}
	for _, group := range s.Groups {
		main := group.MainTasks()
		if len(main) != 1 || !group.usesOnlyOurDriver() {
			found.add("%s needs one main task in group %q, and the driver %q for all its tasks", ReuseMembersKey, group.Name, names.Driver)
			continue
		}
		for _, task := range group.Source.Tasks {
			if task.Name == main[0] && (task.Identity == nil || !task.Identity.Env) {
				found.add("%s needs identity { env = true } in task %q, with which it asks the controller for its next task", ReuseMembersKey, task.Name)
			}
		}
	}
}

// A reused member that isn't sure of the controller's answer exits with a code that says which task it finished last:
// the one that the controller has on record, or the one before. Its tasks' own exits must not have these codes.
const (
	firstUnansweredCode = 252
	// CodeInPlaceOfUnanswered stands for a task's own exit with one of them.
	CodeInPlaceOfUnanswered = 251
)

// UnansweredCode returns that code for a member that has gone on to so many later tasks.
func UnansweredCode(laterTasks int) int { return firstUnansweredCode + laterTasks%2 }

// IsUnansweredCode reports whether UnansweredCode can return a code.
func IsUnansweredCode(code int) bool { return code == UnansweredCode(0) || code == UnansweredCode(1) }
