package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Kind is a promise that can be broken.
type Kind string

// The kinds.
const (
	PartialStart       Kind = "partial start"
	Overbooked         Kind = "overbooked GPU"
	WrongGPU           Kind = "wrong GPU"
	Lost               Kind = "lost job"
	Rerun              Kind = "finished job run again"
	FalseOutcome       Kind = "false outcome"
	ChangedOutcome     Kind = "changed outcome"
	EarlyDependent     Kind = "dependent run too early"
	NeedlessPreemption Kind = "needless preemption"
)

// Finding is one broken promise.
type Finding struct {
	Kind Kind
	// Subject is a job or a GPU.
	Subject, Detail string
}

func (f Finding) String() string { return fmt.Sprintf("%s: %s: %s", f.Kind, f.Subject, f.Detail) }

func found(kind Kind, subject, format string, args ...any) Finding {
	return Finding{kind, subject, fmt.Sprintf(format, args...)}
}

func clock(at time.Time) string { return at.Format("15:04:05.000") }

// Check returns every broken promise. A gang that has yet to finish counts as lost.
func Check(e Evidence) []Finding {
	findings := slices.Concat(e.wrongGPUs(), e.overbooked(), e.overused(), e.needlessPreemptions())
	for id := range e.Gangs {
		histories := e.histories(id)
		for _, h := range histories {
			findings = slices.Concat(findings, h.partialStarts(), h.lost(), h.reruns())
		}
		findings = slices.Concat(findings, e.falseOutcomes(id, histories), e.changedOutcomes(id), e.missedOutcome(id),
			e.runsAfterTheEnd(id), e.earlyDependent(id))
	}
	slices.SortFunc(findings, func(a, b Finding) int { return cmp.Compare(a.String(), b.String()) })
	return findings
}
