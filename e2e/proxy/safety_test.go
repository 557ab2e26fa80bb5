package proxy_test

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/localcluster"
)

// safetyJob is one that the proxy takes. %s is a key of its meta.
const safetyJob = `
job "secret" {
  type = "batch"
  meta {
    %s = "1h"
  }
  group "main" {
    task "main" {
      driver = "caravan"
      config {
        command = "/bin/sleep"
        args    = ["600"]
      }
    }
  }
}`

type safetyAnswer struct {
	status int
	body   string
}

// safetyCall makes a request that must get some answer. headers are pairs of a name and a value.
func safetyCall(t *testing.T, client *http.Client, method, url string, body io.Reader, headers ...string) safetyAnswer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, body)
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return safetyAnswer{response.StatusCode, string(text)}
}

func safetyLog(t *testing.T, process *localcluster.Process) string {
	text, err := os.ReadFile(process.LogFile)
	require.NoError(t, err)
	return string(text)
}

// safetyJobBody returns the body of a request that registers, plans or validates safetyJob.
func safetyJobBody(t *testing.T, c *harness.Cluster, key string) string {
	job, err := c.API.Jobs().ParseHCL(fmt.Sprintf(safetyJob, key), false)
	require.NoError(t, err)
	body, err := json.Marshal(map[string]any{"Job": job, "Diff": true})
	require.NoError(t, err)
	return string(body)
}

func TestTheProxyLendsNoRights(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		Proxy: true, ACL: true, TLS: true, Nodes: harness.Nodes(1, 0), Controller: harness.ControllerSpec{Config: `log_level = "trace"`},
	})
	client, err := c.HTTPClient()
	require.NoError(t, err)
	proxy, nomad := c.Controller().ProxyAddress, c.Servers[0].Address
	c.Submit(strings.Replace(fmt.Sprintf(safetyJob, "gang_walltime"), "meta {", crowdHold+"\nmeta {", 1))
	alloc := c.Alloc(c.WaitState("secret", "running").Members[0].AllocID)
	outsider := c.Token("outsider", `namespace "other" { policy = "write" }`)
	const unknown = "00000000-0000-0000-0000-00000000dead"

	t.Run("a caller whom Nomad refuses gets Nomad's refusal", func(t *testing.T) {
		valid, invalid := safetyJobBody(t, c, "gang_walltime"), safetyJobBody(t, c, "gang_waltime")
		calls := [][3]string{
			{"DELETE", "/v1/job/secret"},
			{"PUT", "/v1/job/secret/revert", `{"JobID": "secret", "JobVersion": 0}`},
			{"PUT", "/v1/job/secret/scale", `{"Count": 2, "Target": {"Group": "main"}}`},
			{"PUT", "/v1/job/secret/dispatch", `{}`},
			{"PUT", "/v1/client/allocation/" + alloc.ID + "/signal", `{"Signal": "SIGCONT"}`},
			{"PUT", "/v1/client/allocation/" + alloc.ID + "/restart", `{}`},
		}
		for _, path := range []string{"/v1/jobs", "/v1/job/secret", "/v1/job/secret/plan", "/v1/validate/job"} {
			calls = append(calls, [3]string{"PUT", path, valid}, [3]string{"PUT", path, invalid})
		}
		for _, path := range []string{
			"/v1/jobs", "/v1/nodes", "/v1/var/caravan/leader", "/v1/job/secret", "/v1/job/absent", "/v1/job/secret?index=1",
			"/v1/job/secret/allocations", "/v1/job/secret/evaluations", "/v1/job/secret/versions", "/v1/job/secret/summary",
			"/v1/job/secret/deployment", "/v1/job/secret/scale", "/v1/job/secret/submission?version=0",
			"/v1/evaluation/" + alloc.EvalID, "/v1/evaluation/" + alloc.EvalID + "/allocations", "/v1/allocation/" + alloc.ID,
			"/v1/client/fs/logs/" + alloc.ID + "?task=main&type=stdout",
		} {
			calls = append(calls, [3]string{"GET", path})
		}
		for who, token := range map[string]string{"no token": "", "an unknown token": unknown, "another namespace's token": outsider} {
			for _, call := range calls {
				method, path, body := call[0], call[1], call[2]
				want := safetyCall(t, client, method, nomad+path, strings.NewReader(body), "X-Nomad-Token", token)
				require.GreaterOrEqual(t, want.status, http.StatusBadRequest, "Nomad takes %s %s with %s", method, path, who)
				got := safetyCall(t, client, method, proxy+path, strings.NewReader(body), "X-Nomad-Token", token)
				assert.Equal(t, want, got, "%s %s with %s", method, path, who)
			}
		}
		assert.Equal(t, alloc.ID, c.For(t).WaitAttempt("secret", 1).Members[0].AllocID)
	})

	t.Run("Nomad sees the caller's token", func(t *testing.T) {
		for _, header := range [][]string{{"X-Nomad-Token", outsider}, {"Authorization", "Bearer " + outsider}} {
			assert.Contains(t, safetyCall(t, client, http.MethodGet, proxy+"/v1/acl/token/self", nil, header...).body, `"Name":"outsider"`)
		}
	})

	t.Run("a caller needs a certificate of Nomad's CA", func(t *testing.T) {
		stranger := httptest.NewTLSServer(nil)
		defer stranger.Close()
		for want, shown := range map[string]*tls.Certificate{"certificate required": {}, "unknown certificate authority": &stranger.TLS.Certificates[0]} {
			settings := client.Transport.(*http.Transport).TLSClientConfig.Clone()
			settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown, nil }
			conn, err := tls.Dial("tcp", strings.TrimPrefix(proxy, "https://"), settings)
			require.NoError(t, err)
			defer conn.Close()
			// In TLS 1.3 the refusal arrives after the client's part of the handshake.
			_, err = conn.Read(make([]byte, 1))
			assert.ErrorContains(t, err, want)
		}
	})

	t.Run("a controller with a certificate starts no proxy without TLS", func(t *testing.T) {
		result := c.For(t).Direct().TryGangctl("agent", "-bind", "127.0.0.1:0", "-proxy-bind", "127.0.0.1:0")
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stderr, "the proxy must serve HTTPS and demand one too")
	})

	t.Run("no token is in the log", func(t *testing.T) {
		harness.Stop(c.Servers[0])
		for _, method := range []string{http.MethodGet, http.MethodPut} {
			body := strings.NewReader(`{"Job": {"ID": "secret", "Meta": {"gang_walltime": "1h"}}, "SecretID": "` + outsider + `"}`)
			got := safetyCall(t, client, method, proxy+"/v1/jobs?ott="+outsider, body, "X-Nomad-Token", outsider)
			assert.Equal(t, http.StatusBadGateway, got.status, got.body)
		}
		log := safetyLog(t, c.Controller().Process)
		assert.Contains(t, log, "a request got no answer from Nomad")
		for _, token := range []string{outsider, unknown, c.ControllerToken, c.APIConfig().SecretID} {
			assert.NotContains(t, log, token)
		}
	})
}

func TestWhatTheProxyForwardsAndWhereTo(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Proxy: true, Controller: harness.ControllerSpec{Config: `proxy { max_body = "2KiB" }`}})
	proxy := c.Controller().ProxyAddress

	t.Run("a body has a limit", func(t *testing.T) {
		for name, wrap := range map[string]func(io.Reader) io.Reader{
			"declared": func(body io.Reader) io.Reader { return body },
			"chunked":  func(body io.Reader) io.Reader { return io.MultiReader(body) }, // This hides the length.
		} {
			put := func(size int) safetyAnswer {
				body := fmt.Sprintf("%*s", size, `{"Items": {"a": "b"}}`)
				return safetyCall(t, http.DefaultClient, http.MethodPut, proxy+"/v1/var/"+name, wrap(strings.NewReader(body)))
			}
			assert.Equal(t, safetyAnswer{http.StatusRequestEntityTooLarge, "the request is larger than 2.0 KiB, the max_body of Caravan's proxy"}, put(2049), name)
			_, _, err := c.API.Variables().Read(name, nil)
			require.ErrorIs(t, err, api.ErrVariablePathNotFound)
			assert.Equal(t, http.StatusOK, put(2048).status, name)
			_, _, err = c.API.Variables().Read(name, nil)
			require.NoError(t, err)
		}
	})

	t.Run("a request goes to Nomad whichever host it names", func(t *testing.T) {
		var reached atomic.Bool
		decoy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
		defer decoy.Close()
		host := decoy.Listener.Addr().String()
		for _, c := range []struct {
			line   string
			status int
			says   string
		}{
			{"GET /v1/namespaces", http.StatusOK, `"Name":"default"`},
			{"GET " + decoy.URL + "/v1/namespaces", http.StatusOK, `"Name":"default"`},
			{"GET " + decoy.URL + "/v1/job/absent", http.StatusNotFound, "job not found"},
			{"GET //" + host + "/v1/namespaces", 0, ""},
			{"CONNECT " + host, 0, ""},
		} {
			conn, err := net.Dial("tcp", strings.TrimPrefix(proxy, "http://"))
			require.NoError(t, err)
			defer conn.Close()
			fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-Host: %[2]s\r\n\r\n", c.line, host)
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			require.NoError(t, err)
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			if c.status == 0 {
				assert.GreaterOrEqual(t, response.StatusCode, http.StatusMultipleChoices, c.line)
				continue
			}
			assert.Equal(t, c.status, response.StatusCode, c.line)
			assert.Contains(t, string(body), c.says, c.line)
		}
		assert.False(t, reached.Load())
	})

	t.Run("a controller is refused, and logs why", func(t *testing.T) {
		c := c.For(t)
		misled := c.AddController(harness.ControllerSpec{Env: []string{"NOMAD_ADDR=" + proxy}})
		const why = "this is Caravan's proxy, and gangctl agent needs Nomad's own address"
		c.Eventually("the cause in the log", func() bool { return strings.Contains(safetyLog(t, misled.Process), why) })
		assert.Contains(t, c.Through(misled).TryNomad("namespace", "list").Stderr, why, "nor does one proxy forward to another")
	})
}
