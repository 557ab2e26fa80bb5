package option

import (
	"errors"
	"slices"
	"strings"
)

// Export is the value of --export. The zero value passes every variable on.
type Export struct {
	// Only says that no variables are passed on but those of Entries, and Slurm's own.
	Only bool
	// Entries are NAME or NAME=VALUE.
	Entries []string
}

func parseExport(text string) (Export, error) {
	export := Export{Only: true}
	var entry strings.Builder
	var quote byte
	for _, c := range []byte(text + ",") {
		switch {
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && c == ',':
			export.add(entry.String())
			entry.Reset()
		default:
			entry.WriteByte(c)
		}
	}
	if quote != 0 {
		return export, errors.New("a quote is not closed")
	}
	return export, nil
}

func (e *Export) add(entry string) {
	switch strings.ToUpper(entry) {
	case "ALL":
		e.Only = false
	case "NONE", "NIL", "":
	default:
		e.Entries = append(e.Entries, entry)
	}
}

// Apply returns what is passed on of an environment, as NAME=VALUE.
func (e Export) Apply(env []string) (passed []string) {
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		replaced := slices.ContainsFunc(e.Entries, func(given string) bool { return strings.HasPrefix(given, name+"=") })
		if !replaced && (!e.Only || slices.Contains(e.Entries, name) || strings.HasPrefix(name, "SLURM_")) {
			passed = append(passed, entry)
		}
	}
	for _, entry := range e.Entries {
		if strings.Contains(entry, "=") {
			passed = append(passed, entry)
		}
	}
	return passed
}
