package report

import "time"

// The paths of the controller's HTTP API.
const (
	RouteJobs     = "/v1/jobs"
	RouteJob      = "/v1/job"
	RouteUpdate   = "/v1/job/update"
	RouteProgress = "/v1/job/progress"
	RoutePlan     = "/v1/plan"
	RouteGPUs     = "/v1/gpus"
	RouteGPUUse   = "/v1/gpu-use"
	RouteQueues   = "/v1/queues"
	RouteWalltime = "/v1/queues/walltime"
	RouteUsage    = "/v1/usage"
	RouteHealth   = "/v1/health"
	// RouteControllers gives the addresses of the controllers that have run lately, with the leader's first.
	RouteControllers = "/v1/controllers"
	RouteMetrics     = "/v1/metrics"
)

const (
	// DefaultAddress is where the API listens unless it is told otherwise.
	DefaultAddress = "127.0.0.1:4656"
	// TokenHeader carries the caller's Nomad token.
	TokenHeader = "X-Nomad-Token"
	// RequestTimeout is the longest that the API takes to answer.
	RequestTimeout = 10 * time.Second
)
