package proxy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"caravan/gangctl/internal/jobspec"
)

// answer is a whole HTTP response. As an error it ends the handling of a request, and is what the caller gets.
type answer struct {
	status int
	header http.Header
	body   []byte
	// edited says that the body is no longer Nomad's.
	edited bool
}

// object is a JSON object. Editing those, and not the API's structs, keeps the fields of a newer Nomad.
type object = map[string]any

func (a *answer) Error() string { return fmt.Sprintf("status %d: %s", a.status, a.body) }

func (a *answer) ok() bool { return a.status == http.StatusOK }

func (a *answer) decode(target any) error {
	if err := jobspec.DecodeJSON(a.body, target); err != nil {
		return fmt.Errorf("read an answer: %w", err)
	}
	return nil
}

// with returns the answer with another value for its body.
func (a *answer) with(value any) (*answer, error) {
	body, err := json.Marshal(value)
	return &answer{status: a.status, header: a.header, body: body, edited: true}, err
}

// edit returns the answer with its body changed.
func edit[T any](a *answer, change func(*T) error) (*answer, error) {
	var value T
	if err := a.decode(&value); err != nil {
		return nil, err
	}
	if err := change(&value); err != nil {
		return nil, err
	}
	return a.with(value)
}

// setFields returns the answer with some fields of its JSON object replaced.
func (a *answer) setFields(fields object) (*answer, error) {
	return edit(a, func(body *object) error {
		if *body != nil {
			maps.Copy(*body, fields)
		}
		return nil
	})
}

func (a *answer) send(w http.ResponseWriter, r *http.Request) {
	body, indented := a.body, new(bytes.Buffer)
	if a.edited && r.URL.Query().Has("pretty") && json.Indent(indented, body, "", "    ") == nil {
		body = append(indented.Bytes(), '\n')
	}
	maps.Copy(w.Header(), a.header)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(a.status)
	_, _ = w.Write(body) // A caller who has left can't be told.
}

// standIn returns a successful answer without a body, with the headers that Nomad's clients insist on.
func standIn(index uint64) *answer {
	return &answer{status: http.StatusOK, header: http.Header{
		"Content-Type": {"application/json"}, "X-Nomad-Index": {fmt.Sprint(index)}, "X-Nomad-Knownleader": {"true"}, "X-Nomad-Lastcontact": {"0"},
	}}
}
