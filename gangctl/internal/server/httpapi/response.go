package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/nomad"
)

// encoded is a body that is JSON already.
type encoded []byte

func encode(body any) encoded {
	if text, done := body.(encoded); done {
		return text
	}
	text, _ := json.Marshal(body) // The API's types always encode.
	return append(text, '\n')
}

// csvFile is a body that is sent as a file, and not as JSON.
type csvFile []byte

func sendCSV(w http.ResponseWriter, file csvFile) {
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(file) // A caller who has left can't be told.
}

func sendJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(encode(body)) // A caller who has left can't be told.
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

// explainDenial replaces Nomad's refusal of a token with an error that names the missing right. It
// returns other errors unchanged.
func explainDenial(err error, right string) error {
	if isDenied(err) {
		return denialError(right)
	}
	return err
}

func denialError(right string) error {
	return errorf(http.StatusForbidden, "permission denied: this needs a Nomad token with %s", right)
}

func isDenied(err error) bool {
	var own statusError
	status := nomad.HTTPStatus(err)
	return status == http.StatusForbidden || status == http.StatusUnauthorized || errors.As(err, &own) && own.status == http.StatusForbidden
}

// blameUnknownToken replaces a refusal for a lack of rights if the caller's token is no token at all.
func (s *Server) blameUnknownToken(r *http.Request, err error) error {
	if !isDenied(err) || token(r) == "" {
		return err
	}
	errToken := s.inCallersName(r, func(ctx context.Context, client *nomad.Client) error {
		_, err := client.Identity(ctx)
		return err
	})
	if errors.Is(errToken, nomad.ErrUnknownToken) {
		return errUnknownToken
	}
	return err
}

var errUnknownToken = errorf(http.StatusForbidden, "permission denied: %v", nomad.ErrUnknownToken)

func sendError(w http.ResponseWriter, err error) {
	answer := statusError{http.StatusServiceUnavailable, err.Error()}
	if !errors.As(err, &answer) && errors.As(err, new(loop.Refusal)) {
		answer.status = http.StatusBadRequest
	}
	http.Error(w, answer.text, answer.status)
}
