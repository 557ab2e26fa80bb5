package jobspec

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/gate"
	"caravan/internal/names"
)

// Plan says how to admit a job: for which attempt, and on which nodes and GPUs.
type Plan struct {
	Token   string
	Attempt int
	// Secret is the one that the members get with their roster. The admitted job holds only its digest.
	Secret string
	Policy string
	// Groups has an entry for each of the jobspec's.
	Groups []GroupPlan
	// Address is set if the only member's node has an address of its own in its meta.
	Address string
	// OldDrivers says that a chosen node has a driver of the first release.
	OldDrivers bool
	// TaskAPI says that on all chosen nodes a gate can read its variable without a template.
	TaskAPI bool
	// RDMA names the devices in /dev/infiniband that tasks can use on all of the chosen nodes.
	RDMA []string
	// Previous is the gate.ShortID of the allocation whose disk a job without a gate takes over.
	Previous string
	// RunAs is zero unless the tasks are to run as their owner's Unix user.
	RunAs RunAs
	// Task is nil unless a derived job is admitted for a later task than the one that it was made for.
	Task *LaterTask
}

// GroupPlan pins a group.
type GroupPlan struct {
	// Count is how many members are placed in this stage, and Want is how many there are to be in the end.
	Count, Want int
	// Nodes are IDs, and PerNode limits the members on each, unless it is 0.
	Nodes   []string
	PerNode int
	// Shares has an entry for each of Group.Shares, or none if Want is 0.
	Shares []SharePlan
}

// SharePlan pins one share of every member of a group.
type SharePlan struct {
	// Milli is a multiple of SliceMilli.
	Milli, SliceMilli int
	// GPUs are UUIDs. Slices, if there are any, are the slice IDs that may be booked, along with each
	// ID that is the start of one of them. None of NotSlices may be.
	GPUs              []string
	Slices, NotSlices []string
	// Order, if set, divides GPUs into sets, of which a member takes the first that has room.
	Order [][]string
}

// attemptMeta is the meta key under which each admitted group has the number of its attempt.
const attemptMeta = "caravan_attempt"

// Admit returns the JSON of the job without its hold, pinned and gated as a plan says.
// Reading that gives the same Spec back.
func (s *Spec) Admit(plan Plan) ([]byte, error) {
	at := slices.IndexFunc(s.Source.Constraints, isHold)
	if at < 0 || len(plan.Groups) != len(s.Groups) {
		return nil, errors.New("admit a job: it has no hold, or the plan is for another")
	}
	return nextVersion(s.Raw, func(job object) error {
		mark := &Mark{Token: plan.Token, Hold: objectAt(job, []string{"Constraints", strconv.Itoa(at)})}
		root := editor{target: job, log: &mark.Edits}
		// A jobspec may have the hold twice, as when a tool has added it to one that had it.
		for i, c := range s.Source.Constraints {
			if i > at && isHold(c) {
				root.at("Constraints", strconv.Itoa(i)).set("Operand", "is_not_set")
				root.at("Constraints", strconv.Itoa(i)).set("RTarget", "")
			}
		}
		for i, pins := range plan.Groups {
			group := &s.Groups[i]
			s.admitGroup(root.at("TaskGroups", group.Name), group, group.Name, plan, pins)
			mark.Groups = append(mark.Groups, MarkedGroup{
				Name: group.Name, SpecIndex: i, Count: pins.Count, Want: pins.Want, Asked: group.Count,
			})
		}
		return setMark(job, at, mark)
	})
}

func setMark(job object, at int, mark *Mark) error {
	c, err := mark.constraint()
	list(job["Constraints"])[at] = c
	return err
}

// admitGroup pins a group, turns Nomad's own restarts off, and adds the gate. name is what the group is
// registered as.
func (s *Spec) admitGroup(e editor, group *Group, name string, plan Plan, pins GroupPlan) {
	e.target["Count"] = pins.Count
	e.child("Meta").set(attemptMeta, strconv.Itoa(plan.Attempt))
	// A group that has no members yet still needs a constraint that Nomad accepts.
	nodes := strings.Join(pins.Nodes, ",")
	if nodes == "" {
		nodes = "none"
	}
	limits := []any{constraint("${node.unique.id}", "set_contains_any", nodes)}
	if pins.PerNode > 0 {
		limits = append(limits, constraint("${node.unique.id}", api.ConstraintDistinctProperty, strconv.Itoa(pins.PerNode)))
	}
	e.insert("Constraints", 0, limits...)
	s.disableSelfHealing(e, group)
	s.addPorts(e)

	shares := pins.Shares
	for _, task := range group.Source.Tasks {
		n := min(group.SharesOf(task.Name), len(shares))
		s.admitTask(e.at("Tasks", task.Name), group, task, plan, shares[:n])
		shares = shares[n:]
	}
	if !s.Solo() {
		e.append("Tasks", s.gateTask(name, plan))
	}
	if group.KeepsDisk() && !group.usesOnlyOurDriver() && !plan.OldDrivers && objectNamed(e.target["Tasks"], names.KeepTask) == nil {
		e.append("Tasks", diskKeeperTask(plan.Token))
	}
	s.sealGroup(e, name, plan)
}

func (s *Spec) addPorts(e editor) {
	var ports []any
	for i := range gate.PortCount(s.Options.Framework) {
		ports = append(ports, object{"Label": gate.PortLabel(i)})
	}
	if len(objects(e.target["Networks"])) == 0 {
		e.set("Networks", []any{object{"DynamicPorts": ports}})
		return
	}
	e.at("Networks", "0").append("DynamicPorts", ports...)
}
