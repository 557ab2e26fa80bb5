package submit

import (
	"errors"
	"path"
	"regexp"
	"strings"

	"caravan/internal/gate"
)

// pattern names the files of -output.
type pattern string

var (
	validPattern = regexp.MustCompile(`^([^%]|%[jxrtaA%])+$`)
	patternPiece = regexp.MustCompile(`%.|[^%]+`)
)

func parsePattern(text string) (pattern, error) {
	switch {
	case !validPattern.MatchString(text):
		return "", errors.New("write a path, with %j for the job's ID, %x for its name, %r for the rank, %A for the attempt and %% for %")
	case strings.HasSuffix(text, "/"):
		return "", errors.New("name a file, such as " + text + "%j-%r.log")
	}
	return pattern(text), nil
}

// outputPattern returns -output as an absolute path, so that the files never end up in an allocation's
// folder by accident.
func (r *request) outputPattern() pattern {
	if path.IsAbs(string(r.output)) {
		return r.output
	}
	folder := r.submitDir
	if path.IsAbs(r.workdir) {
		folder = r.workdir
	}
	return pattern(strings.ReplaceAll(folder, "%", "%%")) + "/" + r.output
}

// shellWord returns a literal shell word that a member expands to its file.
func (p pattern) shellWord(id, name string) string {
	return patternPiece.ReplaceAllStringFunc(string(p), func(piece string) string {
		switch piece {
		case "%j":
			return id
		case "%x":
			return quote(strings.ReplaceAll(name, "/", "_"))
		case "%r", "%t", "%a":
			return `"$` + gate.EnvGangRank + `"`
		case "%A":
			return `"$` + gate.EnvAttempt + `"`
		case "%%":
			return "'%'"
		}
		return quote(piece)
	})
}
