package report

// JournalHealth says what the leader has yet to pass on to the history and to the job webhook.
type JournalHealth struct {
	// Backlog counts the entries that wait.
	Backlog int `json:"backlog"`
	// Problem says why they wait, or that some were dropped.
	Problem string `json:"problem,omitempty"`
}
