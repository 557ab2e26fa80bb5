package view

import (
	"strings"

	"caravan/gangctl/internal/report"
)

// states has every state of Slurm's with its abbreviation, since scripts may filter by those that never occur here.
var states = []struct {
	name  report.SlurmState
	short string
}{
	{report.SlurmPending, "PD"}, {report.SlurmRunning, "R"}, {"SUSPENDED", "S"}, {report.SlurmCompleted, "CD"},
	{report.SlurmCancelled, "CA"}, {report.SlurmFailed, "F"}, {report.SlurmTimeout, "TO"}, {report.SlurmNodeFail, "NF"},
	{report.SlurmPreempted, "PR"}, {"BOOT_FAIL", "BF"}, {"DEADLINE", "DL"}, {report.SlurmOutOfMemory, "OOM"},
	{report.SlurmCompleting, "CG"}, {"CONFIGURING", "CF"}, {"RESIZING", "RS"}, {"RESV_DEL_HOLD", "RD"},
	{report.SlurmRequeued, "RQ"}, {"REQUEUE_FED", "RF"}, {"REQUEUE_HOLD", "RH"}, {"REVOKED", "RV"}, {"SIGNALING", "SI"},
	{"SPECIAL_EXIT", "SE"}, {"STAGE_OUT", "SO"}, {"STOPPED", "ST"},
}

// ShortState returns a state's abbreviation.
func ShortState(state report.SlurmState) string {
	for _, s := range states {
		if s.name == state {
			return s.short
		}
	}
	return string(state)
}

// ParseState reads a state's name or its abbreviation, in any case.
func ParseState(text string) (state report.SlurmState, known bool) {
	for _, s := range states {
		if strings.EqualFold(text, string(s.name)) || strings.EqualFold(text, s.short) {
			return s.name, true
		}
	}
	return "", false
}

// StateNames lists all states, with commas between them.
func StateNames() string {
	names := make([]string, len(states))
	for i, s := range states {
		names[i] = string(s.name)
	}
	return strings.Join(names, ",")
}
