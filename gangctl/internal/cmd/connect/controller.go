package connect

import (
	"cmp"
	"flag"
	"io"
	"os"
	"os/user"
	"strings"
	"unicode"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
)

// Controller holds the flags that say how to reach Nomad and the controller.
type Controller struct {
	nomad   *Nomad
	address string
}

// ControllerFlags declares the flags of NomadFlags, and -controller.
func ControllerFlags(flags *flag.FlagSet) *Controller {
	c := &Controller{nomad: NomadFlags(flags)}
	flags.StringVar(&c.address, "controller", "", "`URL` of a controller, or several with commas between (CARAVAN_ADDR; by default Nomad is asked where the leader is)")
	return c
}

// Connect returns a client that prints its messages for the user to notes. It makes no request yet.
func (c *Controller) Connect(notes io.Writer) (*remote.Client, error) {
	client, err := c.nomad.Client()
	if err != nil {
		return nil, err
	}
	httpClient, err := c.nomad.HTTPClient()
	if err != nil {
		return nil, err
	}
	settings := c.nomad.Config()
	return remote.New(remote.Options{
		Nomad: client, HTTP: httpClient, Token: settings.SecretID, Namespace: settings.Namespace, Login: loginName(),
		Address:        cmp.Or(c.address, os.Getenv("CARAVAN_ADDR")),
		StateNamespace: os.Getenv("CARAVAN_STATE_NAMESPACE"),
		Notify:         cli.LinePrinter(notes),
	}), nil
}

// loginName returns the name of the user who runs this program, or "" if it has none that a header can carry.
func loginName() string {
	// These come first: without cgo only /etc/passwd is read, which lacks the users of a directory service.
	name := cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"))
	if current, err := user.Current(); name == "" && err == nil {
		name = current.Username
	}
	if strings.ContainsFunc(name, unicode.IsControl) {
		return ""
	}
	return name
}
