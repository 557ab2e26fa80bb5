package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/nomad"
)

func send(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A caller who has left can't be told.
}

// statusError is an error with its own HTTP status.
type statusError struct {
	status int
	text   string
}

func (e statusError) Error() string { return e.text }

func errorf(status int, format string, args ...any) error {
	return statusError{status, fmt.Sprintf(format, args...)}
}

// explained replaces Nomad's refusal of a token by one that names the right. Other errors stay.
func explained(err error, right string) error {
	if denied(err) {
		return denial(right)
	}
	return err
}

func denial(right string) error {
	return errorf(http.StatusForbidden, "permission denied: this needs a Nomad token with %s", right)
}

func denied(err error) bool {
	var own statusError
	status := nomad.Status(err)
	return status == http.StatusForbidden || status == http.StatusUnauthorized || errors.As(err, &own) && own.status == http.StatusForbidden
}

func fail(w http.ResponseWriter, err error) {
	answer := statusError{http.StatusServiceUnavailable, err.Error()}
	if !errors.As(err, &answer) && errors.As(err, new(loop.Refusal)) {
		answer.status = http.StatusBadRequest
	}
	http.Error(w, answer.text, answer.status)
}
