package report

import "time"

// The paths of what the history knows over time.
const (
	// RouteHistoryRunUse takes what RouteHistoryJob takes, and gives []UsePoint.
	RouteHistoryRunUse = "/v1/history/job/use"
	// RouteHistorySeries takes what RouteHistoryBill takes, with a since and by user or queue, and gives a UseSeries.
	RouteHistorySeries = "/v1/history/series"
	// RouteHistoryTimeline takes a namespace, a period of at most LongestTimeline, and any number of node names as node. It gives a Timeline.
	RouteHistoryTimeline = "/v1/history/timeline"
)

// The limits of those answers.
const (
	MostUsePoints   = 10_000
	MostSpans       = 5000
	LongestTimeline = 31 * 24 * time.Hour
)

// UsePoint is a run's mean use of its GPUs, for so many seconds from about a time on. The amounts are in GPUs: Sampled is
// the part of Booked whose use is known, and Used the part of that which was used.
type UsePoint struct {
	Time    time.Time `json:"time"`
	Seconds float64   `json:"seconds"`
	Booked  float64   `json:"booked_gpus"`
	Sampled float64   `json:"sampled_gpus"`
	Used    float64   `json:"used_gpus"`
}

// UseSeries is the GPU time of users or of queues, in steps from Since on. The last step ends early if Until is the present.
type UseSeries struct {
	By          string       `json:"by"`
	Since       time.Time    `json:"since"`
	Until       time.Time    `json:"until"`
	StepSeconds int64        `json:"step_seconds"`
	Lines       []SeriesLine `json:"lines"`
}

// SeriesLine is the GPU time of one user or queue in each step.
type SeriesLine struct {
	Name  string     `json:"name"`
	Steps []GPUHours `json:"steps"`
}

// Timeline is who held GPUs in a period, those that ended last first. Cut says that there were more than MostSpans.
type Timeline struct {
	Spans []Span `json:"spans"`
	Cut   bool   `json:"cut,omitempty"`
}

// Span is the time for which one member held its GPUs. Job and Run are those of the parent if it belongs to a derived
// job. Until is zero while it holds them, and Cause is as in a Booking.
type Span struct {
	Namespace string    `json:"namespace"`
	Job       string    `json:"job"`
	Run       string    `json:"run"`
	User      string    `json:"user"`
	AllocID   string    `json:"alloc_id"`
	Node      string    `json:"node"`
	GPUs      []Share   `json:"gpus"`
	From      time.Time `json:"from"`
	Until     time.Time `json:"until,omitzero"`
	Cause     string    `json:"cause,omitempty"`
}
