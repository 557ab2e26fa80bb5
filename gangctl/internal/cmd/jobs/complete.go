package jobs

import (
	"context"
	"flag"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"caravan/gangctl/internal/cmd/connect"
)

// JobWords returns the IDs and names of the jobs, for a shell to complete, or none if Nomad and
// the controller of the environment don't answer at once. Shells put a completion on the command
// line unquoted, so those with special characters are left out.
func JobWords(ctx context.Context) (words []string) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	client, err := connect.ControllerFlags(flag.NewFlagSet("", flag.ContinueOnError)).Connect(io.Discard)
	if err != nil {
		return nil
	}
	jobs, _ := client.Jobs(ctx) // An error would garble the line that the user is typing.
	for _, job := range jobs {
		words = append(words, job.ID, job.Name)
	}
	return slices.DeleteFunc(words, func(word string) bool {
		return word == "" || strings.ContainsFunc(word, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./", r)
		})
	})
}
