package nomadtest

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

var variablePath = regexp.MustCompile(`^[a-zA-Z0-9_~/-]{1,128}$`)

func (n *Nomad) listVariables(prefix string) answer {
	listed := []*api.VariableMetadata{}
	for _, path := range slices.Sorted(maps.Keys(n.variables)) {
		if strings.HasPrefix(path, prefix) {
			listed = append(listed, n.variables[path].Metadata())
		}
	}
	return ok(listed)
}

// writeVariable writes or deletes a variable. It accepts only check-and-set requests.
func (n *Nomad) writeVariable(r *http.Request, path string) answer {
	old := n.variables[path]
	if old == nil && r.Method == http.MethodDelete {
		return answer{status: http.StatusNoContent}
	}
	if !variablePath.MatchString(path) {
		return answer{status: http.StatusBadRequest, body: "invalid path"}
	}
	if old == nil {
		old = &api.Variable{Path: path}
	}
	if r.URL.Query().Get("cas") != strconv.FormatUint(old.ModifyIndex, 10) {
		return answer{status: http.StatusConflict, body: old}
	}
	n.nextIndex()
	if r.Method == http.MethodDelete {
		delete(n.variables, path)
		return answer{status: http.StatusNoContent}
	}
	variable := decode[api.Variable](r)
	variable.ModifyIndex, n.variables[path] = n.index, variable
	return ok(variable)
}
