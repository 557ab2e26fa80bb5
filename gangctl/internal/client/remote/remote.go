// Package remote is how commands ask the controller. Where none answers, they read the state
// from Nomad themselves.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// ErrNoController says that no controller could answer.
var ErrNoController = errors.New("no controller answered")

// ErrOldController says that what answered lacks the route, as a controller of an earlier release does.
var ErrOldController = errors.New("the controller is too old for this")

// Options say how to reach Nomad and the controller, and on whose behalf.
type Options struct {
	Nomad *api.Client
	// HTTP sends the requests to the controller.
	HTTP *http.Client
	// Address is the controller's URL, or those of several with commas between. If it is empty, the client asks Nomad where the leader is.
	Address string
	// Token is the user's Nomad token, and Namespace the namespace that the user chose, if any.
	Token, Namespace string
	// Login is the user's login name, which counts where Nomad has no ACLs.
	Login string
	// StateNamespace is where the controller keeps its lock and records. Empty means the default.
	StateNamespace string
	// Notify gets a sentence for the user when an answer is late or doesn't come from a controller.
	Notify func(message string)
}

// Client asks the controller in the user's name.
type Client struct {
	Nomad *nomad.Client
	// Namespace is the one that the user chose, or "".
	Namespace string

	// addresses are those of controllers, with the one that has answered last in front.
	addresses                    []string
	stateNamespace, token, login string
	http                         *http.Client
	notify                       func(message string)
	// controllers is the answer to FindControllers.
	controllers []string
	// toldOffline is set once the user has been told that answers are read from Nomad.
	toldOffline bool
	// errHistory says why the history has failed to look a job up.
	errHistory error
	// identity is nil until the controller has told it.
	identity *report.Identity
	// ticket is the last that was taken.
	ticket report.SlurmTicket
}

// New returns a client. It makes no request yet.
func New(o Options) *Client {
	httpClient := *o.HTTP
	// The token must go only where the user sent it.
	httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{
		Nomad: nomad.New(o.Nomad), Namespace: o.Namespace, token: o.Token, login: o.Login, http: &httpClient, notify: o.Notify,
		addresses: strings.Fields(strings.ReplaceAll(o.Address, ",", " ")), stateNamespace: cmp.Or(o.StateNamespace, config.Default().StateNamespace),
	}
}

// HomeNamespace is where a job goes that names no namespace.
func (c *Client) HomeNamespace() string {
	if c.Namespace == "" || c.Namespace == api.AllNamespacesNamespace {
		return api.DefaultNamespace
	}
	return c.Namespace
}

// StatusError is an answer of the controller with an HTTP status other than 200.
type StatusError struct {
	Status int
	Text   string
	// noRoute says that the server doesn't know the route at all.
	noRoute bool
}

// Is lets a route that is unknown count as ErrOldController.
func (e *StatusError) Is(target error) bool { return target == ErrOldController && e.noRoute }

func (e *StatusError) Error() string { return e.Text }

func isNotFound(err error) bool {
	var refusal *StatusError
	return errors.As(err, &refusal) && refusal.Status == http.StatusNotFound
}

// call sends a request to each controller that the user named, until one answers. If none does,
// call asks Nomad for the leader's address. If the token may not read that and the user named no
// controller, it tries the default address.
func (c *Client) call(ctx context.Context, method, path string, body []byte, out any) error {
	err := ErrNoController
	answers := func(address string) bool {
		if err = c.callAt(ctx, address, method, path, body, out); errors.Is(err, ErrNoController) {
			return false
		}
		c.prefer(address)
		return true
	}
	if slices.ContainsFunc(c.addresses, answers) {
		return err
	}
	address, errFind := report.LeaderAddress(ctx, c.Nomad, c.stateNamespace)
	switch named := len(c.addresses) > 0; {
	case nomad.HTTPStatus(errFind) == http.StatusForbidden && !named:
		if !answers(report.DefaultAddress) {
			return fmt.Errorf("this token may not read %s to find the controller, so set CARAVAN_ADDR: %w", report.LeaderVariable, err)
		}
	case errFind != nil && !named:
		return fmt.Errorf("find the controller: %w", errFind)
	case address != "" && !slices.Contains(c.addresses, address):
		answers(address)
	}
	return err
}

// prefer has the next request go to an address first. It writes nothing while the same controller answers.
func (c *Client) prefer(address string) {
	if len(c.addresses) == 0 || c.addresses[0] != address {
		others := slices.DeleteFunc(slices.Clone(c.addresses), func(other string) bool { return other == address })
		c.addresses = append([]string{address}, others...)
	}
}

func (c *Client) callAt(ctx context.Context, address, method, path string, body []byte, out any) error {
	ctx, cancel := context.WithTimeout(ctx, report.RequestTimeout)
	defer cancel()
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(address, "/")+path, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("ask the controller: %w", err)
	}
	request.Header.Set(report.TokenHeader, c.token)
	request.Header.Set(report.LoginHeader, c.login)
	response, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoController, err)
	}
	defer response.Body.Close()
	return readAnswer(response, out)
}

func readAnswer(response *http.Response, out any) error {
	asked := response.Request.URL.Redacted()
	switch {
	case response.Header.Get("X-Nomad-Index") != "":
		// Some of Nomad's routes have the same paths as ours, and answers that decode.
		return &StatusError{Status: http.StatusMisdirectedRequest, Text: asked + " is Nomad's API, not a controller's: check -controller and CARAVAN_ADDR"}
	case response.StatusCode == http.StatusOK:
		if err := json.NewDecoder(response.Body).Decode(out); err != nil {
			return fmt.Errorf("read the answer of %s: %w", asked, err)
		}
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // The status says enough without it.
	refusal := &StatusError{Status: response.StatusCode, Text: strings.TrimSpace(string(body))}
	refusal.noRoute = refusal.Text == "404 page not found" || response.StatusCode == http.StatusMethodNotAllowed
	if refusal.Text == "" || refusal.Text == "404 page not found" {
		refusal.Text = fmt.Sprintf("%s answers %s: check -controller and CARAVAN_ADDR", asked, response.Status)
	}
	if response.StatusCode == http.StatusServiceUnavailable {
		return fmt.Errorf("%w: %w", ErrNoController, refusal)
	}
	return refusal
}
