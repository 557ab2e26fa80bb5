package proxy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// warningsHeading starts the list of warnings in an answer of Nomad.
var warningsHeading = regexp.MustCompile(`^\s*\d+ warnings?(\(s\))?:\s*`)

// withWarnings adds warnings to those in an answer, in Nomad's own form.
func (c *call) withWarnings(a *answer, warnings ...string) (*answer, error) {
	if len(warnings) == 0 {
		return a, nil
	}
	return edit(a, func(body *object) error {
		nomads, _ := (*body)["Warnings"].(string)
		(*body)["Warnings"] = joinWarnings(nomads, warnings)
		return nil
	})
}

func joinWarnings(nomads string, ours []string) string {
	list := strings.TrimSpace(warningsHeading.ReplaceAllString(nomads, ""))
	for _, warning := range ours {
		list += "\n* Caravan: " + strings.Join(strings.Fields(warning), " ")
	}
	list = strings.TrimSpace(list)
	if count := strings.Count("\n"+list, "\n* "); count != 1 {
		return fmt.Sprintf("%d warnings:\n\n%s", count, list)
	}
	return "1 warning:\n\n" + list
}

// ownWarnings returns the warnings of the controller's plan without those that it has from Nomad.
func ownWarnings(plan report.Plan) []string {
	return slices.DeleteFunc(plan.Warnings, func(warning string) bool { return strings.HasPrefix(warning, nomad.WarningPrefix) })
}

// waitingText says where a job stands that has yet to start.
func waitingText(p *report.Progress) string {
	text := string(p.State)
	if p.Position > 0 {
		text += fmt.Sprintf(" at position %d in line", p.Position)
	}
	if p.Reason != "" {
		text += ": " + p.Reason
	}
	return text
}

// forQuoting prepares a text that the nomad command prints in quotes, where it would escape each inner one.
func forQuoting(text string) string { return strings.ReplaceAll(text, `"`, "'") }
