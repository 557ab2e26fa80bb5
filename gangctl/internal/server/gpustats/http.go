package gpustats

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
)

// MaxNodes is the most nodes in one request.
const MaxNodes = 128

var nodeID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// ServeHTTP answers ?node=ID&node=ID with a list of report.GPUUse. Whoever mounts it checks
// that the caller may read nodes.
func (c *Cache) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ids := slices.Compact(slices.Sorted(slices.Values(r.URL.Query()["node"])))
	if len(ids) == 0 || len(ids) > MaxNodes || slices.ContainsFunc(ids, func(id string) bool { return !nodeID.MatchString(id) }) {
		http.Error(w, fmt.Sprintf("give the parameter node 1 to %d times, each with a node's whole ID", MaxNodes), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(c.Nodes(ctx, ids)) // It fails only if the caller has disconnected.
}
