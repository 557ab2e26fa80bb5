package report

import (
	"slices"
	"time"
)

// What a bill can have a line for.
const (
	ByUser  = "user"
	ByJob   = "job"
	ByQueue = "queue"
	ByModel = "model"
)

// BillGroupings returns all of those.
func BillGroupings() []string { return []string{ByUser, ByJob, ByQueue, ByModel} }

// Bill is the GPU time of a period.
type Bill struct {
	By    string    `json:"by"`
	Since time.Time `json:"since,omitzero"`
	// Until is not in the period. It is never later than the moment at which the bill was made.
	Until time.Time `json:"until"`
	// Namespaces are those that it covers.
	Namespaces []string   `json:"namespaces"`
	Lines      []BillLine `json:"lines"`
	// Warnings say what the bill may lack.
	Warnings []string `json:"warnings,omitempty"`
	// Next, if set, is the After with which the lines go on.
	Next string `json:"next,omitempty"`
}

// BillSubject is what a line is about. A job's line also has its namespace and its user.
type BillSubject struct {
	User      string `json:"user,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Job       string `json:"job,omitempty"`
	Queue     string `json:"queue,omitempty"`
	Model     string `json:"model,omitempty"`
}

// Cells returns those of its fields that a bill with a grouping has columns for.
func (s BillSubject) Cells(by string) []any {
	switch by {
	case ByJob:
		return []any{s.Job, s.Namespace, s.User}
	case ByQueue:
		return []any{s.Queue}
	case ByModel:
		return []any{s.Model}
	}
	return []any{s.User}
}

// BillLine is a line of a bill.
type BillLine struct {
	BillSubject
	GPUHours
	// Cost is that of the booked hours on the models that have a price, or nil if none has. UnpricedModels are the
	// others, unless the operator has set no prices at all.
	Cost           *float64 `json:"cost,omitempty"`
	UnpricedModels []string `json:"unpriced_models,omitempty"`
}

// Add adds the amounts of another line.
func (l *BillLine) Add(other BillLine) {
	l.GPUHours.Add(other.GPUHours)
	l.Cost = sumOfKnown(l.Cost, other.Cost)
	l.UnpricedModels = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.UnpricedModels, other.UnpricedModels))))
}

// GPUHours is an amount of GPU time. Half a GPU for two hours is 1.
type GPUHours struct {
	Booked float64 `json:"booked_gpu_hours"`
	// Sampled is the part of Booked for which the tasks' use is known. Used is that part weighted by the
	// use, or nil if there is no such part.
	Sampled float64  `json:"sampled_gpu_hours"`
	Used    *float64 `json:"used_gpu_hours"`
}

// Add adds another amount.
func (h *GPUHours) Add(other GPUHours) {
	h.Booked += other.Booked
	h.Sampled += other.Sampled
	h.Used = sumOfKnown(h.Used, other.Used)
}

func sumOfKnown(a, b *float64) *float64 {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return new(*a + *b)
}
