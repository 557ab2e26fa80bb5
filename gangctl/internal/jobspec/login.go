package jobspec

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/nomad/api"
)

// Where Nomad has no ACLs, a submission says who made it by a constraint that every node meets. Unlike meta,
// that restarts nothing. It is no part of the job's Spec, so the controller's own versions don't have it.
const loginPrefix = "caravan-login:"

// maxUserBytes is also Nomad's limit for the name of a token.
const maxUserBytes = 256

// IsUserName reports whether a text can be shown as the name of a user.
func IsUserName(name string) bool {
	return name != "" && len(name) <= maxUserBytes && name == strings.TrimSpace(name) && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// WithLogin returns a held job that claims to be submitted by a login name. If that is no IsUserName, the job
// claims nothing.
func (j *Job) WithLogin(login string) (*Job, error) {
	raw, err := withLogin(j.Raw, login)
	if err != nil {
		return nil, err
	}
	return Read(raw)
}

// Login returns the login name that the job claims, or "".
func (s *Submitted) Login() string { return claimedLogin(s.Source) }

// WithLogin is like that of a Job.
func (s *Submitted) WithLogin(login string) (*Submitted, error) {
	if login == s.Login() {
		return s, nil
	}
	raw, err := withLogin(s.Raw, login)
	if err != nil {
		return nil, err
	}
	return ReadSubmitted(raw)
}

func withLogin(raw []byte, login string) ([]byte, error) {
	return rewrite(raw, func(job object) error {
		constraints := slices.DeleteFunc(list(job["Constraints"]), func(c any) bool {
			target, _ := objectAt(c, nil)["LTarget"].(string)
			return strings.HasPrefix(target, loginPrefix)
		})
		if IsUserName(login) {
			constraints = append(constraints, constraint(loginPrefix+url.QueryEscape(login), "is_set", ""))
		}
		job["Constraints"] = constraints
		return nil
	})
}

func isLogin(c *api.Constraint) bool { return strings.HasPrefix(c.LTarget, loginPrefix) }

func claimedLogin(job *api.Job) string {
	for _, c := range job.Constraints {
		if escaped, found := strings.CutPrefix(c.LTarget, loginPrefix); found {
			if login, err := url.QueryUnescape(escaped); err == nil && IsUserName(login) {
				return login
			}
		}
	}
	return ""
}
