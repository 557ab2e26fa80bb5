package cli

import (
	"errors"
	"strings"
)

// SetOnce is for flag.Func. It refuses a second value, and an empty one, as from a shell variable that isn't set,
// with which a filter would choose all jobs.
func SetOnce(target *string) func(string) error {
	return func(text string) error {
		switch {
		case strings.TrimSpace(text) == "":
			return errors.New("it is empty")
		case *target != "":
			return errors.New("give it only once")
		}
		*target = text
		return nil
	}
}
