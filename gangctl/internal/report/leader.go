package report

import (
	"context"
	"net/url"
	"strings"

	"caravan/gangctl/internal/nomad"
)

const (
	// LeaderVariable is the path of the Nomad variable that the leading controller locks.
	LeaderVariable = "caravan/leader"
	// LeaderAddressItem is the item of that variable in which the leader publishes its URL.
	LeaderAddressItem = "address"
)

// LeaderAddress returns the URL of the HTTP API of the current leader, or else of the last one.
// It returns "" if no controller has ever led, or if the variable holds no URL.
func LeaderAddress(ctx context.Context, client *nomad.Client, namespace string) (string, error) {
	address, _, err := client.ReadVariable(ctx, nomad.Variable{Namespace: namespace, Path: LeaderVariable, Item: LeaderAddressItem})
	if !IsAddress(address) {
		return "", err
	}
	return address, err
}

// IsAddress reports whether text is an HTTP or HTTPS URL with a host. The scheme may be left out.
func IsAddress(text string) bool {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	address, err := url.Parse(text)
	return err == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
}
