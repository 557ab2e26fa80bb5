package report

// The paths that were made for the dashboard. Any other program may use them too.
const (
	// RouteViewer gives a Viewer.
	RouteViewer = "/v1/viewer"
	// RouteOutput takes a namespace and an alloc, and gives []TaskOutput. For a reused member, index chooses one task of the array.
	RouteOutput = "/v1/job/output"
	// RouteRerun is POSTed to with a namespace and either an id or a run, and with failed=true for only an array's failed
	// members. It does what "gangctl rerun" does, and answers with a Rerun.
	RouteRerun = "/v1/job/rerun"
)

// Viewer is who a caller is, and what a web page may do in their name.
type Viewer struct {
	Identity
	// ACLs says that Nomad has them on.
	ACLs bool `json:"acls"`
	// WhyNoActions is "" if a page may change jobs, as far as the caller's own rights go.
	WhyNoActions string `json:"why_no_actions,omitempty"`
}

// TaskOutput is the end of what a task has written. Cut says that there may be more before it.
type TaskOutput struct {
	Task   string `json:"task"`
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	Cut    bool   `json:"cut,omitempty"`
}

// Rerun is a job that was submitted again.
type Rerun struct {
	ID       string   `json:"id"`
	Warnings []string `json:"warnings,omitempty"`
}
