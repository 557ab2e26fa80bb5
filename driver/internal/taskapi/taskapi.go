// Package taskapi reads a variable through Nomad's Task API, the socket that a client serves in each
// task's secrets folder. A template can read it too, but Nomad starts a process to render each one.
package taskapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

const (
	// maxSocketPath is the longest path, in bytes, at which Linux makes a socket.
	maxSocketPath = 107
	// maxWait is how long a query blocks. Any server may answer, so this also bounds how long a
	// reader stays with one that has fallen behind.
	maxWait = 10 * time.Second
	// maxAnswer is well above the 64 KiB that a variable holds.
	maxAnswer = 1 << 20
)

func socketPath(taskDir string) string { return filepath.Join(taskDir, "secrets", "api.sock") }

// Fits reports whether a task's folder has a path so short that Nomad can make the socket in it.
// Where it can't, Nomad runs the task without one.
func Fits(taskDir string) bool { return len(socketPath(taskDir)) <= maxSocketPath }

// Check returns an error if Nomad has made no socket in a task's folder.
func Check(taskDir string) error {
	if _, err := os.Lstat(socketPath(taskDir)); err != nil {
		return fmt.Errorf("find Nomad's Task API: %w", err)
	}
	return nil
}

// Variable follows the changes of one variable.
type Variable struct {
	Namespace, Path string
	// TaskDir is the host's path of a task's folder, and Token that task's workload identity.
	TaskDir, Token string
	// index is that of the last answer.
	index string
}

// Next returns the variable's items, or none if it doesn't exist. Once it has had an answer, it first
// waits until the variable may have changed, or for some seconds.
func (v *Variable) Next(ctx context.Context) (items map[string]string, err error) {
	if items, err = v.query(ctx); err != nil {
		return nil, fmt.Errorf("read the variable %s: %w", v.Path, err)
	}
	return items, nil
}

func (v *Variable) query(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*maxWait)
	defer cancel()
	query := url.Values{"namespace": {v.Namespace}, "index": {v.index}, "wait": {maxWait.String()}, "stale": {"true"}}
	address := url.URL{Scheme: "http", Host: "localhost", Path: "/v1/var/" + v.Path, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Nomad-Token", v.Token)
	transport := http.Transport{
		DisableKeepAlives: true, DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socketPath(v.TaskDir))
		},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return v.readAnswer(response)
}

func (v *Variable) readAnswer(response *http.Response) (map[string]string, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return nil, err
	}
	var variable struct{ Items map[string]string }
	switch response.StatusCode {
	case http.StatusNotFound:
	case http.StatusOK:
		if err := json.Unmarshal(body, &variable); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("%s: %.200s", response.Status, body)
	}
	index := response.Header.Get("X-Nomad-Index")
	if index == "" {
		return nil, errors.New("the answer has no index to wait from")
	}
	v.index = index
	return variable.Items, nil
}
