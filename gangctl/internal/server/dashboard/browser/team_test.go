//go:build browser && linux

package browser_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const teamConfig = `
history { prices = { "*" = 3600 } }
queue "vision" { quota = 4 }
queue "speech" { quota = 4 }`

func TestATeamWithACLs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{ACL: true, Nodes: harness.Nodes(2, 4), Controller: harness.ControllerSpec{Config: teamConfig}})
	const rules = "node { policy = \"read\" }\nnamespace \"default\" { policy = %q }"
	user := func(name, policy string) *harness.Cluster {
		return c.UserWithRules(name, fmt.Sprintf(rules, policy)).WithEnv("CARAVAN_ADDR=" + c.Controller().Address)
	}
	busy, idle, reader := user("busy", "write"), user("=idle", "write"), user("reader", "read")
	train := submit(busy, "train", "-queue vision -gpus 4 -walltime 10m -env CARAVAN_SIMULATED_GPU_USE=90", "echo secret; exec sleep 600")
	notebook := submit(idle, "notebook", "-queue speech -gpus 0.5 -walltime 5m -env CARAVAN_SIMULATED_GPU_USE=0", "exec sleep 600")
	c.WaitState(train, "running")
	c.WaitState(notebook, "running")
	next := submit(idle, "next", "-queue speech -gpus 4 -walltime 2m", "exec sleep 600")
	c.Gangctl("reserve", "create", "firmware", "-nodes", c.Node(1).Name, "-maintenance", "-start", "+1h", "-duration", "30m")
	v := openBoth(t, c.Controller().Address)

	t.Log("A wrong token is told from one that lacks a right.")
	const wrong = "00000000-1111-2222-3333-444444444444"
	assert.Contains(t, busy.WithEnv("NOMAD_TOKEN="+wrong).TryGangctl("status").Stderr, "the token is unknown to Nomad")
	v.each(func(b tab) {
		b.useToken(wrong)
		b.Shows("form", "Nomad doesn't know this token")
		b.useToken(reader.OwnToken())
		b.visit("job?id=" + train)
		b.Shows("#output", "read-logs")
		b.press("#actions", "Cancel job")
		b.Shows("dialog", "belongs to busy")
		b.press("dialog", "Cancel job")
		b.Shows("main", "That was refused", "submit-job")
		b.lacks("#output", "secret")
		b.press("header", "Forget token")
		b.useToken(busy.OwnToken())
		b.Shows("#output", "secret")
	})

	v.each(func(b tab) {
		b.visit("mine")
		b.rows("Running", "Job | Owner", train+" | busy")
		b.lacks("main", notebook)
		b.Shoot("mine")

		b.visit("timeline")
		b.Has(`[aria-label="Nodes"] .span.ran[href$="id=`+train+`"]`, 4)
		b.Has(`[aria-label="Nodes"] .span.expected[href$="id=`+notebook+`"]`, 1)
		b.Has(`[aria-label="Nodes"] .span.reserved`, 4)
		b.Shows(`[aria-label="Reservations"]`, "firmware", "1 node for maintenance")
		b.Shows(`[aria-label="Expected starts"]`, next, "4 GPUs")
		b.Shoot("timeline")
		b.choose("Length", "30m")
		b.Has(`[aria-label="Nodes"] .span.ran`, 5)
		b.Shoot("timeline-short")
		b.fitsAPhone("timeline")

		b.visit("usage?period=hour")
		b.rows("Idle bookings", "Owner | GPUs idle now | Booked now | Idle jobs", "=idle | 0.5 | 0.5 | "+notebook, "busy | 0 | 4 | ")
		b.Shows(`[aria-label="GPUs booked, by queue"] .legend`, "vision", "speech")
		b.Shows(`[aria-label="GPUs booked, by user"] .legend`, "busy", "=idle")
		b.rows("Bill", "User", "busy", "=idle")
		b.choose("Lines", "queue")
		b.rows("Bill", "Queue", "vision", "speech")
		b.choose("Lines", "user")
		b.Shoot("usage")
		b.fitsAPhone("usage")
		assert.Regexp(t, `^user,booked_gpu_hours,.*,cost,.*\n'=idle,0\.\d+,.*\nbusy,0\.\d+,.*\n$`, b.download("Download CSV"))
	})

	t.Log("Each action asks first, and is recorded under the viewer's name.")
	c.Gangctl("cancel", next)
	v.each(func(b tab) {
		act := func(verb, state string) {
			b.press("#actions", verb)
			b.press("dialog", verb)
			b.Shows("h1", state)
		}
		id := submit(idle, "guinea-pig", "-queue speech -gpus 0.25 -walltime 5m", "exec sleep 600")
		c.WaitState(id, "running")
		b.visit("job?id=" + id)
		b.press("#actions", "Cancel job")
		b.Shoot("confirm")
		b.Press("\r")
		b.Has("dialog", 0)
		act("Pause", "paused")
		act("Resume", "running")
		act("Cancel job", "cancelled")
		b.rows("Changes", "By | Action", "busy | cancel", "busy | resume", "busy | pause")
		act("Rerun", "running")
		b.Shows("main", "This is the rerun", "job of busy")
		b.lacks("h1", id)
	})
}

// download presses a button, and returns the file that the browser has saved.
func (b tab) download(button string) string {
	b.t.Helper()
	folder := b.t.TempDir()
	_, err := chromedp.CallBrowser(b.Context(), cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder})
	require.NoError(b.t, err)
	b.press("main", button)
	var content []byte
	harness.Poll(b.t, "the download", func() (err error) {
		files, _ := filepath.Glob(filepath.Join(folder, "bill-by-user-*.csv"))
		if len(files) == 0 {
			return os.ErrNotExist
		}
		content, err = os.ReadFile(files[0])
		return err
	})
	return string(content)
}

func TestAnotherSiteCannotUseTheActionsThatAnOperatorHasTurnedOn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 1), Controller: harness.ControllerSpec{Config: "dashboard { actions = true }"}})
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><nav>Another site</nav>") }))
	t.Cleanup(site.Close)
	other := open(t, site.URL)

	for _, address := range []string{c.Controller().Address + "/", behindProxy(t, c.Controller().Address)} {
		id := submit(c, "work", "-gpus 0.25", "exec sleep 600")
		c.WaitState(id, "running")
		other.Eval(fmt.Sprintf(`fetch("%sv1/job/cancel?id=%s", {method: "POST", mode: "no-cors"}).finally(() => (window.sent = %[2]q))`, address, id))
		other.holds(fmt.Sprintf("window.sent === %q", id))
		assert.Equal(t, "running", c.Status(id).State)

		// A confirmation is for the job that was shown, and not for a later one with its ID.
		b := open(t, address)
		c.Submit(fmt.Sprintf(jobspec, "same", hold, 1, 100))
		b.visit("job?id=same")
		b.Shows("h1", "running")
		b.press("#actions", "Cancel job")
		c.Gangctl("cancel", "same")
		c.WaitState("same", "cancelled")
		c.Submit(fmt.Sprintf(jobspec, "same", hold, 1, 150))
		c.WaitState("same", "running")
		b.press("dialog", "Cancel job")
		b.Shows("main", "has been submitted again since")
		assert.Equal(t, "running", c.Status("same").State)
		c.Gangctl("cancel", "same")

		b.visit("job?id=" + id)
		b.press("#actions", "Cancel job")
		b.press("dialog", "Cancel job")
		b.Shows("h1", "cancelled")
	}
}
