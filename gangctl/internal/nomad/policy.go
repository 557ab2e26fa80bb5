package nomad

import (
	"regexp"
	"strings"
)

// NamespaceMatches reports whether the name in a namespace block of an ACL policy, which may have asterisks, covers a namespace.
func NamespaceMatches(pattern, namespace string) bool {
	expression := "^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$"
	matches, _ := regexp.MatchString(expression, namespace) // A name that is not UTF-8 matches nothing.
	return matches
}
