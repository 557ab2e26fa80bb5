package webhooks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"
)

func newClient() *http.Client { return &http.Client{CheckRedirect: followOnlyPOSTRedirects} }

// followOnlyPOSTRedirects refuses a redirect that would turn the POST into a GET. The message would be
// lost, although the request seemed to succeed.
func followOnlyPOSTRedirects(next *http.Request, before []*http.Request) error {
	const mostRedirects = 10
	if next.Method != http.MethodPost || len(before) > mostRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// post sends one request. Its error never contains the URL, which may hold a secret.
func post(ctx context.Context, client *http.Client, address string, timeout time.Duration, body []byte, header http.Header) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is malformed")
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		if withURL := new(url.Error); errors.As(err, &withURL) {
			return withURL.Err
		}
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("it answered %s", response.Status)
	}
	// A connection is used again only if its answer has been read.
	const mostRead = 4 << 10
	_, _ = io.CopyN(io.Discard, response.Body, mostRead)
	return nil
}
