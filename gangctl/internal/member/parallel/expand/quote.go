package expand

import "strings"

// Quote returns text as one word of a POSIX shell, spelled as GNU parallel spells it.
func Quote(text string) string {
	if text == "" {
		return "''"
	}
	if !strings.ContainsFunc(text, needsQuotes) {
		return text
	}
	quoted := "'" + strings.ReplaceAll(text, "'", `'"'"'`) + "'"
	return strings.TrimSuffix(strings.TrimPrefix(quoted, "''"), "''")
}

func needsQuotes(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && !strings.ContainsRune("-_.+/", r)
}

// Join returns a shell command that runs words as they are.
func Join(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
